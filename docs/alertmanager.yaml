# Sends snug's alerts to Slack. Add the inner route and the receiver to your own configuration.
route:
  receiver: default
  routes:
    - matchers: ['alertname =~ "Snug.*"']
      receiver: snug-slack
      group_by: [alertname, cluster, namespace]
receivers:
  - name: default
  - name: snug-slack
    slack_configs:
      # The file has the URL of a Slack incoming webhook.
      - api_url_file: /etc/alertmanager/secrets/slack/url
        channel: "#platform"
        title: "{{ .CommonLabels.alertname }} {{ .CommonLabels.cluster }}"
        text: |-
          {{ range .Alerts.Firing }}*{{ .Annotations.summary }}*
          {{ .Annotations.description }}
          {{ end }}
