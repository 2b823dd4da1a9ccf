apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: autoscalingpolicies.snug.dev
spec:
  group: snug.dev
  names:
    categories:
    - snug
    kind: AutoscalingPolicy
    plural: autoscalingpolicies
    singular: autoscalingpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .status.managedWorkloadCount
      name: Workloads
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Which workloads snug sizes, when and how.
        properties:
          spec:
            properties:
              disableRuntimeOptimization:
                description: Leaves JVMs' heaps as their owners set them.
                nullable: true
                type: boolean
              driftThresholds:
                description: A running Pod this close to its target is left alone. Each is a quantity or a percentage, and defaults to 10%.
                nullable: true
                properties:
                  cpu:
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              guard:
                description: How a decrease is tried and watched.
                nullable: true
                properties:
                  condition:
                    description: A PromQL query. Any series that it returns counts as harm.
                    maxLength: 4096
                    nullable: true
                    type: string
                  releaseHold:
                    description: How much of a release's usage snug must see before it goes below what the owner raised. Defaults to 24h.
                    nullable: true
                    type: string
                  soak:
                    description: How long one Pod has a decrease before the others get it. Defaults to 5m.
                    nullable: true
                    type: string
                  watch:
                    description: How long after a decrease harm still reverts it. Defaults to 1h.
                    nullable: true
                    type: string
                type: object
              inPlaceFallback:
                description: What `inplace` does with a Pod that cannot be resized.
                nullable: true
                properties:
                  defaultPolicy:
                    description: The fallback for any reason that `reasonPolicies` does not name. Defaults to `recreate`.
                    enum:
                    - recreate
                    - hold
                    - null
                    nullable: true
                    type: string
                  reasonPolicies:
                    additionalProperties:
                      enum:
                      - recreate
                      - hold
                      type: string
                    description: The fallback for each named reason, such as `QoSChangeForbidden`.
                    maxProperties: 20
                    nullable: true
                    type: object
                type: object
              limitPolicies:
                description: How each limit follows its request. A resource that is left out keeps its limit.
                nullable: true
                properties:
                  cpu:
                    description: How one resource's limit follows its request. Set at most one field.
                    nullable: true
                    properties:
                      autoHeadroom:
                        description: An existing limit rises to the request times this, from 1 to 5.
                        maximum: 5.0
                        minimum: 1.0
                        nullable: true
                        pattern: ^([1-4](\.[0-9]*)?|5(\.0*)?)$
                        x-kubernetes-int-or-string: true
                      keepLimit:
                        description: The limit stays, and caps the request.
                        nullable: true
                        type: boolean
                      keepRatio:
                        description: The limit keeps its original proportion to the request.
                        nullable: true
                        type: boolean
                      multiplier:
                        description: The limit is the request times this, from 1 to 5.
                        maximum: 5.0
                        minimum: 1.0
                        nullable: true
                        pattern: ^([1-4](\.[0-9]*)?|5(\.0*)?)$
                        x-kubernetes-int-or-string: true
                      removeLimit:
                        description: The limit is removed.
                        nullable: true
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: choose one of keepLimit, removeLimit, keepRatio, multiplier and autoHeadroom
                      rule: "[has(self.keepLimit) && self.keepLimit, has(self.removeLimit) && self.removeLimit, has(self.keepRatio) && self.keepRatio, has(self.multiplier), has(self.autoHeadroom)].filter(set, set).size() <= 1"
                  memory:
                    description: How one resource's limit follows its request. Set at most one field.
                    nullable: true
                    properties:
                      autoHeadroom:
                        description: An existing limit rises to the request times this, from 1 to 5.
                        maximum: 5.0
                        minimum: 1.0
                        nullable: true
                        pattern: ^([1-4](\.[0-9]*)?|5(\.0*)?)$
                        x-kubernetes-int-or-string: true
                      keepLimit:
                        description: The limit stays, and caps the request.
                        nullable: true
                        type: boolean
                      keepRatio:
                        description: The limit keeps its original proportion to the request.
                        nullable: true
                        type: boolean
                      multiplier:
                        description: The limit is the request times this, from 1 to 5.
                        maximum: 5.0
                        minimum: 1.0
                        nullable: true
                        pattern: ^([1-4](\.[0-9]*)?|5(\.0*)?)$
                        x-kubernetes-int-or-string: true
                      removeLimit:
                        description: The limit is removed.
                        nullable: true
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: choose one of keepLimit, removeLimit, keepRatio, multiplier and autoHeadroom
                      rule: "[has(self.keepLimit) && self.keepLimit, has(self.removeLimit) && self.removeLimit, has(self.keepRatio) && self.keepRatio, has(self.multiplier), has(self.autoHeadroom)].filter(set, set).size() <= 1"
                type: object
              onPolicyRemoval:
                description: How running Pods return to their baseline once no policy selects them. Defaults to `off`.
                enum:
                - "off"
                - recreate
                - inplace
                - null
                nullable: true
                type: string
              priority:
                description: The policy with the highest priority wins a workload, and among equals the oldest does. Defaults to 0.
                format: int32
                nullable: true
                type: integer
              recommendationPolicyName:
                description: The name of a RecommendationPolicy, or of a preset.
                nullable: true
                type: string
              resourceStartupBoost:
                description: More CPU or memory for a Pod while it starts.
                nullable: true
                properties:
                  enabled:
                    description: Turns the boost on.
                    nullable: true
                    type: boolean
                  limitsOnly:
                    description: Raises the CPU limit and no request, which node autoscalers and HPAs do not see.
                    nullable: true
                    type: boolean
                  maxBoostDuration:
                    description: The longest that a boost lasts for a Pod that is not ready. Defaults to 15m.
                    nullable: true
                    type: string
                  maxRestartBoosts:
                    description: The most boosts after restarts in one run of crashes. Defaults to 3.
                    format: int32
                    maximum: 100.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  minBoostDuration:
                    description: The least time that a boost lasts, counted from the Pod's creation.
                    nullable: true
                    type: string
                  minReadyDuration:
                    description: The least time for which the Pod must be ready, without a break, before its boost ends.
                    nullable: true
                    type: string
                  onRestart:
                    description: Boosts again, in place, when a container restarts.
                    nullable: true
                    type: boolean
                  recommendationPolicyName:
                    description: "The policy that computes the Recommendation's `startup` values. If one is named, only those values count, and\nnever the multipliers."
                    nullable: true
                    type: string
                  resourceMultipliers:
                    description: The factors, from 1 to 5, that boost a container that has no `startup` value.
                    nullable: true
                    properties:
                      cpu:
                        maximum: 5.0
                        minimum: 1.0
                        nullable: true
                        pattern: ^([1-4](\.[0-9]*)?|5(\.0*)?)$
                        x-kubernetes-int-or-string: true
                      memory:
                        maximum: 5.0
                        minimum: 1.0
                        nullable: true
                        pattern: ^([1-4](\.[0-9]*)?|5(\.0*)?)$
                        x-kubernetes-int-or-string: true
                    type: object
                  updateResources:
                    description: The resources that are boosted. Defaults to both, within the policy's own `updateResources`.
                    items:
                      enum:
                      - cpu
                      - memory
                      type: string
                    maxItems: 2
                    minItems: 1
                    nullable: true
                    type: array
                    x-kubernetes-list-type: set
                type: object
              targetRefs:
                description: A workload is selected if any entry matches it.
                items:
                  properties:
                    apiVersion:
                      description: The workload's API version, such as `apps/v1`.
                      maxLength: 253
                      type: string
                    kind:
                      description: The workload's kind, such as `Deployment`.
                      maxLength: 63
                      minLength: 1
                      type: string
                    labelSelector:
                      description: Selects on the workload's own labels, and on `snug.dev/primary-runtime-language`.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: The conditions that the workload's labels must all meet.
                          items:
                            properties:
                              key:
                                description: The label's name.
                                minLength: 1
                                type: string
                              operator:
                                description: How the label is compared with `values`.
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                description: The values for `In` and `NotIn`.
                                items:
                                  type: string
                                nullable: true
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: give values for In and NotIn, and none for Exists and DoesNotExist
                              rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                          maxItems: 50
                          nullable: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: The labels that the workload must have.
                          nullable: true
                          type: object
                      type: object
                    name:
                      description: A glob for the workload's name. An empty one matches every name.
                      maxLength: 253
                      nullable: true
                      type: string
                    namespace:
                      description: A glob for the namespace. An empty one matches every labelled namespace.
                      maxLength: 253
                      nullable: true
                      type: string
                  required:
                  - apiVersion
                  - kind
                  type: object
                  x-kubernetes-validations:
                  - message: name a Deployment, StatefulSet or DaemonSet in apps/v1, a Job or CronJob in batch/v1, or another controller with its whole apiVersion
                    rule: self.apiVersion.contains('.') || self.apiVersion + '/' + self.kind in ['apps/v1/Deployment', 'apps/v1/StatefulSet', 'apps/v1/DaemonSet', 'batch/v1/Job', 'batch/v1/CronJob', 'v1/ReplicationController']
                maxItems: 100
                nullable: true
                type: array
              updateResources:
                description: The resources that are sized. Defaults to both.
                items:
                  enum:
                  - cpu
                  - memory
                  type: string
                maxItems: 2
                minItems: 1
                nullable: true
                type: array
                x-kubernetes-list-type: set
              updateSchedule:
                description: The last rule that is active gives the mode. If no rule is active, the mode is `off`.
                items:
                  properties:
                    duration:
                      description: How long the window stays open, such as `4h`.
                      maxLength: 64
                      nullable: true
                      type: string
                    increasesOnly:
                      description: While this rule gives the mode, decreases wait.
                      nullable: true
                      type: boolean
                    mode:
                      description: How sizes reach Pods while this rule is the last that is active.
                      enum:
                      - "off"
                      - oncreate
                      - recreate
                      - inplace
                      type: string
                    name:
                      description: A name for the rule, which statuses and the console show.
                      maxLength: 253
                      minLength: 1
                      type: string
                    schedule:
                      description: "When the window opens: five cron fields in UTC, or after `TZ=Europe/Berlin`."
                      maxLength: 253
                      nullable: true
                      type: string
                  required:
                  - mode
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give both schedule and duration, or neither for a rule that is always active
                    rule: (has(self.schedule) && self.schedule != '') == (has(self.duration) && self.duration != '')
                maxItems: 50
                nullable: true
                type: array
            type: object
          status:
            nullable: true
            properties:
              conditions:
                description: Whether the policy is valid.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              managedWorkloadCount:
                description: The number of workloads for which this policy wins.
                format: int64
                nullable: true
                type: integer
              managedWorkloads:
                description: Up to a thousand of the workloads for which this policy wins.
                items:
                  properties:
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                  required:
                  - kind
                  - name
                  - namespace
                  type: object
                nullable: true
                type: array
              mode:
                description: What the update schedule resolves to now.
                enum:
                - "off"
                - oncreate
                - recreate
                - inplace
                - null
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the policy that this status describes.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: AutoscalingPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: metricprofiles.snug.dev
spec:
  group: snug.dev
  names:
    categories:
    - snug
    kind: MetricProfile
    plural: metricprofiles
    singular: metricprofile
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: The queries by which snug reads usage from Prometheus.
        properties:
          spec:
            properties:
              queries:
                additionalProperties:
                  additionalProperties:
                    type: string
                  type: object
                description: PromQL by variable and then by function, such as `cpuUsage.avg` and `memoryUsage.max`.
                type: object
            required:
            - queries
            type: object
        required:
        - spec
        title: MetricProfile
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: recommendations.snug.dev
spec:
  group: snug.dev
  names:
    categories:
    - snug
    kind: Recommendation
    plural: recommendations
    singular: recommendation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.targetRef.name
      name: Workload
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: The resources that a workload's containers should have.
        properties:
          spec:
            properties:
              containers:
                description: Any of the Pod's containers, injected ones included. A container that is not named keeps its resources.
                items:
                  properties:
                    heap:
                      description: The heap of a JVM. It needs `requests.memory`, and reaches only new Pods.
                      nullable: true
                      properties:
                        xms:
                          description: The initial size of the heap.
                          type: string
                        xmx:
                          description: The maximum size of the heap.
                          type: string
                      required:
                      - xms
                      - xmx
                      type: object
                    limits:
                      description: The recommended limits. A limit policy that was set for the workload outranks them.
                      properties:
                        cpu:
                          description: Cores, such as 250m or 2.
                          exclusiveMinimum: true
                          maxLength: 64
                          minimum: 0.0
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([numk]|[eE][-+]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Bytes, such as 300Mi or 1.5G.
                          exclusiveMinimum: true
                          maxLength: 64
                          minimum: 0.0
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([KMGTP]i|[mkMGTP]|[eE][-+]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    name:
                      description: The container's name.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    requests:
                      description: A resource that is left out keeps its request.
                      properties:
                        cpu:
                          description: Cores, such as 250m or 2.
                          exclusiveMinimum: true
                          maxLength: 64
                          minimum: 0.0
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([numk]|[eE][-+]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Bytes, such as 300Mi or 1.5G.
                          exclusiveMinimum: true
                          maxLength: 64
                          minimum: 0.0
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([KMGTP]i|[mkMGTP]|[eE][-+]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    startup:
                      description: Requests during a startup boost, where one is enabled.
                      properties:
                        cpu:
                          description: Cores, such as 250m or 2.
                          exclusiveMinimum: true
                          maxLength: 64
                          minimum: 0.0
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([numk]|[eE][-+]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                        memory:
                          description: Bytes, such as 300Mi or 1.5G.
                          exclusiveMinimum: true
                          maxLength: 64
                          minimum: 0.0
                          not:
                            enum:
                            - true
                            - false
                          pattern: ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([KMGTP]i|[mkMGTP]|[eE][-+]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  required:
                  - name
                  type: object
                maxItems: 100
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              nodeClasses:
                description: A DaemonSet's sizes for each value of its `snug.dev/node-class-label`. `containers` serves every other node.
                items:
                  properties:
                    containers:
                      description: A container that is not named here gets what `spec.containers` gives it.
                      items:
                        properties:
                          heap:
                            description: The heap of a JVM. It needs `requests.memory`, and reaches only new Pods.
                            nullable: true
                            properties:
                              xms:
                                description: The initial size of the heap.
                                type: string
                              xmx:
                                description: The maximum size of the heap.
                                type: string
                            required:
                            - xms
                            - xmx
                            type: object
                          limits:
                            description: The recommended limits. A limit policy that was set for the workload outranks them.
                            properties:
                              cpu:
                                description: Cores, such as 250m or 2.
                                exclusiveMinimum: true
                                maxLength: 64
                                minimum: 0.0
                                not:
                                  enum:
                                  - true
                                  - false
                                pattern: ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([numk]|[eE][-+]?[0-9]{1,2})?$
                                x-kubernetes-preserve-unknown-fields: true
                              memory:
                                description: Bytes, such as 300Mi or 1.5G.
                                exclusiveMinimum: true
                                maxLength: 64
                                minimum: 0.0
                                not:
                                  enum:
                                  - true
                                  - false
                                pattern: ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([KMGTP]i|[mkMGTP]|[eE][-+]?[0-9]{1,2})?$
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          name:
                            description: The container's name.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          requests:
                            description: A resource that is left out keeps its request.
                            properties:
                              cpu:
                                description: Cores, such as 250m or 2.
                                exclusiveMinimum: true
                                maxLength: 64
                                minimum: 0.0
                                not:
                                  enum:
                                  - true
                                  - false
                                pattern: ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([numk]|[eE][-+]?[0-9]{1,2})?$
                                x-kubernetes-preserve-unknown-fields: true
                              memory:
                                description: Bytes, such as 300Mi or 1.5G.
                                exclusiveMinimum: true
                                maxLength: 64
                                minimum: 0.0
                                not:
                                  enum:
                                  - true
                                  - false
                                pattern: ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([KMGTP]i|[mkMGTP]|[eE][-+]?[0-9]{1,2})?$
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          startup:
                            description: Requests during a startup boost, where one is enabled.
                            properties:
                              cpu:
                                description: Cores, such as 250m or 2.
                                exclusiveMinimum: true
                                maxLength: 64
                                minimum: 0.0
                                not:
                                  enum:
                                  - true
                                  - false
                                pattern: ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([numk]|[eE][-+]?[0-9]{1,2})?$
                                x-kubernetes-preserve-unknown-fields: true
                              memory:
                                description: Bytes, such as 300Mi or 1.5G.
                                exclusiveMinimum: true
                                maxLength: 64
                                minimum: 0.0
                                not:
                                  enum:
                                  - true
                                  - false
                                pattern: ^\+?(0*[1-9][0-9]*(\.[0-9]*)?|0*\.0*[1-9][0-9]*)([KMGTP]i|[mkMGTP]|[eE][-+]?[0-9]{1,2})?$
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                        required:
                        - name
                        type: object
                      maxItems: 100
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    value:
                      description: The value of the node label.
                      maxLength: 63
                      type: string
                  required:
                  - containers
                  - value
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-map-keys:
                - value
                x-kubernetes-list-type: map
              observed:
                description: The span of usage that the Recommendation was computed from.
                nullable: true
                properties:
                  from:
                    description: The learning period of snug's own Recommendations counts from here.
                    format: date-time
                    type: string
                  runs:
                    description: How many of a group's runs were measured. A group learns by these, and not by days.
                    format: int64
                    nullable: true
                    type: integer
                  until:
                    description: The validity period counts from here.
                    format: date-time
                    type: string
                required:
                - from
                - until
                type: object
              targetRef:
                description: A workload in the same namespace.
                properties:
                  apiVersion:
                    description: The workload's API version, which may be left out for Kubernetes' own kinds.
                    maxLength: 253
                    nullable: true
                    type: string
                  kind:
                    description: The workload's kind, such as `Deployment`.
                    maxLength: 63
                    minLength: 1
                    type: string
                  name:
                    description: The workload's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - message: name a Deployment or the like, or another controller with its whole apiVersion
                  rule: self.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'Job', 'CronJob', 'Rollout', 'ReplicationController'] || (has(self.apiVersion) && self.apiVersion.contains('.'))
            required:
            - containers
            - targetRef
            type: object
          status:
            nullable: true
            properties:
              conditions:
                description: Whether snug follows this Recommendation, and if not, why.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: Recommendation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: recommendationpolicies.snug.dev
spec:
  group: snug.dev
  names:
    categories:
    - snug
    kind: RecommendationPolicy
    plural: recommendationpolicies
    singular: recommendationpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.source
      name: Source
      type: string
    - jsonPath: .spec.strategyType
      name: Strategy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Where recommendations come from, and how they are computed.
        properties:
          spec:
            properties:
              buffer:
                description: "What is added to the estimate: a percentage for each container, or a quantity that a Pod's containers share."
                nullable: true
                properties:
                  cpu:
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              evaluationPeriod:
                description: How often to compute, such as `1m`.
                nullable: true
                type: string
              historyWindowDuration:
                description: How far back to look, such as `24h`.
                nullable: true
                properties:
                  cpu:
                    nullable: true
                    type: string
                  memory:
                    nullable: true
                    type: string
                type: object
              jvm:
                description: How the adaptive and percentile strategies size heaps.
                nullable: true
                properties:
                  heapBuffer:
                    description: "What Xmx has above Xms: a quantity or a percentage."
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                    x-kubernetes-preserve-unknown-fields: true
                  heapUsedPercentile:
                    description: The percentile of the heap in use that Xms covers, from 20 to 100. Defaults to 20.
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                    x-kubernetes-preserve-unknown-fields: true
                  maxHeapXms:
                    description: The greatest Xms.
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                    x-kubernetes-preserve-unknown-fields: true
                  maxHeapXmx:
                    description: The greatest Xmx.
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                    x-kubernetes-preserve-unknown-fields: true
                  minHeapXms:
                    description: The least Xms. Like the other three bounds, it is a quantity or a percentage of the original.
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                    x-kubernetes-preserve-unknown-fields: true
                  minHeapXmsRatioOfMemory:
                    description: The least share of the JVM's memory that Xms takes, from 0 to below 1. Defaults to 0.25.
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                    x-kubernetes-preserve-unknown-fields: true
                  minHeapXmx:
                    description: The least Xmx.
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                    x-kubernetes-preserve-unknown-fields: true
                  recentNonHeapWindow:
                    description: The highest non-heap memory within this most recent span always counts. Defaults to 2h.
                    nullable: true
                    type: string
                type: object
              kruize:
                description: The settings of the strategy `kruize` and of the source `kruize`.
                nullable: true
                properties:
                  clusterName:
                    description: Picks one cluster's experiments from a server that has several.
                    nullable: true
                    type: string
                  mode:
                    description: "`monitor` only reports, with any number of models and terms. The other modes take one of each. Defaults to\n`auto`."
                    enum:
                    - auto
                    - recreate
                    - monitor
                    - null
                    nullable: true
                    type: string
                  modelTunables:
                    additionalProperties:
                      properties:
                        acceleratorPercentile:
                          description: The percentile of an accelerator's usage that the model covers.
                          minimum: 0.0
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                        cpuPercentile:
                          description: The percentile of CPU usage that the model covers.
                          minimum: 0.0
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                        memoryPercentile:
                          description: The percentile of memory usage that the model covers.
                          minimum: 0.0
                          pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    description: The percentiles of each model, by its name.
                    nullable: true
                    type: object
                  models:
                    description: Each model is `cost`, `performance`, or a name in `modelTunables`.
                    items:
                      type: string
                    maxItems: 10
                    nullable: true
                    type: array
                  terms:
                    description: Each term is `short`, `medium` or `long`.
                    items:
                      type: string
                    maxItems: 3
                    nullable: true
                    type: array
                  threshold:
                    description: A change of up to this percentage counts as no change. Defaults to 0.1.
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              limits:
                description: "Bounds on a request. Each is a percentage of the container's baseline request, or a quantity that a Pod's containers\nshare."
                nullable: true
                properties:
                  requestMax:
                    description: The most that is recommended.
                    nullable: true
                    properties:
                      cpu:
                        minimum: 0.0
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        minimum: 0.0
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  requestMin:
                    description: The least that is recommended.
                    nullable: true
                    properties:
                      cpu:
                        minimum: 0.0
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                        x-kubernetes-preserve-unknown-fields: true
                      memory:
                        minimum: 0.0
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(%|[KMGTP]i|[numkMGTP]|[eE][-+]?[0-9]{1,2})?$
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                type: object
              metricProfile:
                description: The MetricProfile by which Prometheus is read. Defaults to `default`.
                nullable: true
                type: string
              source:
                description: Where recommendations come from. Defaults to `usage`, from which snug computes them by `strategyType`.
                enum:
                - usage
                - vpa
                - kruize
                - null
                nullable: true
                type: string
              strategyPercentile:
                description: The percentile of usage that the strategy `percentile` covers.
                nullable: true
                properties:
                  cpu:
                    format: int32
                    maximum: 100.0
                    minimum: 50.0
                    type: integer
                  memory:
                    format: int32
                    maximum: 100.0
                    minimum: 50.0
                    type: integer
                required:
                - cpu
                - memory
                type: object
              strategyType:
                description: How snug computes sizes from usage.
                enum:
                - adaptive
                - percentile
                - kruize
                - null
                nullable: true
                type: string
            type: object
            x-kubernetes-validations:
            - message: give a strategyType, or a source of vpa or kruize
              rule: has(self.strategyType) || (has(self.source) && self.source != 'usage')
            - message: the percentile strategy needs strategyPercentile, historyWindowDuration and evaluationPeriod
              rule: "!has(self.strategyType) || self.strategyType != 'percentile' || (has(self.strategyPercentile) && has(self.historyWindowDuration) && has(self.evaluationPeriod))"
        required:
        - spec
        title: RecommendationPolicy
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sizings.snug.dev
spec:
  group: snug.dev
  names:
    categories:
    - snug
    kind: Sizing
    plural: sizings
    singular: sizing
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.podRequests.cpu
      name: CPU
      type: string
    - jsonPath: .status.podRequests.memory
      name: Memory
      type: string
    - jsonPath: .status.pods.total
      name: Pods
      type: integer
    - jsonPath: .status.pods.atTarget
      name: At target
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.settings.apply\.method.value
      name: Method
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .status.runtimeProfile.primaryRuntimeLanguage
      name: Runtime
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: How snug sizes one workload, and why. Written by snug.
        properties:
          spec:
            properties:
              applyRequest:
                description: Each new value applies the Recommendation once, as `snug apply` does.
                maxLength: 64
                nullable: true
                type: string
              requestedBy:
                additionalProperties:
                  description: Who last made a request with the commands or the console.
                  properties:
                    at:
                      description: When the request was made.
                      format: date-time
                      type: string
                    user:
                      description: The user, as the API server names them.
                      maxLength: 253
                      type: string
                  required:
                  - at
                  - user
                  type: object
                description: Who last asked for each of `apply`, `pause`, `resume` and `restore`. The commands and the console write it.
                maxProperties: 8
                type: object
              targetRef:
                description: A workload in the same namespace.
                properties:
                  apiVersion:
                    description: The workload's API version, which may be left out for Kubernetes' own kinds.
                    maxLength: 253
                    nullable: true
                    type: string
                  kind:
                    description: The workload's kind, such as `Deployment`.
                    maxLength: 63
                    minLength: 1
                    type: string
                  name:
                    description: The workload's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - message: name a Deployment or the like, or another controller with its whole apiVersion
                  rule: self.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'Job', 'CronJob', 'Rollout', 'ReplicationController'] || (has(self.apiVersion) && self.apiVersion.contains('.'))
            required:
            - targetRef
            type: object
          status:
            nullable: true
            properties:
              actions:
                description: The last 20 applies, and the last 20 pauses, resumes, restores and switches, each with who asked. Oldest first.
                items:
                  properties:
                    at:
                      description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                      format: date-time
                      type: string
                    by:
                      description: Who asked. Absent where someone edited an object, and did not use snug's commands or console.
                      nullable: true
                      type: string
                    verb:
                      description: One of `apply`, `pause`, `resume`, `restore`, `off` and `on`.
                      type: string
                  required:
                  - at
                  - verb
                  type: object
                type: array
              answer:
                description: The result of `spec.applyRequest`.
                nullable: true
                properties:
                  message:
                    type: string
                  reason:
                    type: string
                  request:
                    type: string
                required:
                - message
                - reason
                - request
                type: object
              baseline:
                additionalProperties:
                  description: Requests and limits.
                  properties:
                    limits:
                      properties:
                        cpu:
                          type: string
                        memory:
                          type: string
                      type: object
                    requests:
                      properties:
                        cpu:
                          type: string
                        memory:
                          type: string
                      type: object
                  type: object
                description: The resources that the template's owner asks for, as Kubernetes defaults them, by container.
                type: object
              boost:
                description: What the next Pod gets while it starts, and the Pods that are boosted now.
                nullable: true
                properties:
                  budget:
                    description: Present when a ResourceQuota covers the workload.
                    nullable: true
                    properties:
                      ceiling:
                        description: The most that a Pod may have, where the quota cannot afford the whole target.
                        properties:
                          limits:
                            properties:
                              cpu:
                                type: string
                              memory:
                                type: string
                            type: object
                          requests:
                            properties:
                              cpu:
                                type: string
                              memory:
                                type: string
                            type: object
                        type: object
                      hard:
                        description: The quota that the budget was shared out of.
                        properties:
                          limits:
                            properties:
                              cpu:
                                type: string
                              memory:
                                type: string
                            type: object
                          requests:
                            properties:
                              cpu:
                                type: string
                              memory:
                                type: string
                            type: object
                        type: object
                      perPod:
                        description: The quota set aside for each of those Pods.
                        properties:
                          limits:
                            properties:
                              cpu:
                                type: string
                              memory:
                                type: string
                            type: object
                          requests:
                            properties:
                              cpu:
                                type: string
                              memory:
                                type: string
                            type: object
                        type: object
                      pods:
                        description: "The number of Pods that share the quota: replicas plus surge."
                        format: int64
                        type: integer
                      reclaims:
                        description: True if running Pods are brought down to the ceiling too, because the quota was keeping Pods from being created.
                        type: boolean
                    required:
                    - perPod
                    - pods
                    type: object
                  nextPod:
                    additionalProperties:
                      description: Requests and limits.
                      properties:
                        limits:
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                        requests:
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                      type: object
                    description: What the next Pod gets while it starts, by container.
                    type: object
                  pods:
                    description: Up to a hundred of the Pods that are boosted now.
                    items:
                      description: A reason as stored. Its code is a plain string, so that any version can read any other's.
                      properties:
                        message:
                          type: string
                        name:
                          type: string
                        next:
                          description: What happens to the Pod next, and when.
                          type: string
                        reason:
                          type: string
                      required:
                      - message
                      - name
                      - reason
                      type: object
                    type: array
                type: object
              changes:
                description: The last 20 reverts, and the last 20 other changes of target, oldest first.
                items:
                  properties:
                    at:
                      description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                      format: date-time
                      type: string
                    message:
                      type: string
                    revert:
                      description: True where snug took back a change that did harm or found no room.
                      type: boolean
                  required:
                  - at
                  - message
                  type: object
                type: array
              conditions:
                description: The result of each check, from the settings to the Pods.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              delivery:
                description: The disruption under way, the breaker, and the back-off from a manager that reverts patches.
                nullable: true
                properties:
                  breaker:
                    description: The reason why the circuit breaker is open.
                    nullable: true
                    type: string
                  canaryIsTooLarge:
                    description: True while the canary uses too much memory for the limit that is on trial.
                    type: boolean
                  misses:
                    description: The number of evictions in a row whose replacement came back off target.
                    format: int64
                    type: integer
                  overruled:
                    description: The resizes by hand that `snug apply` has overruled, each as a Pod's UID and the time of the resize.
                    items:
                      type: string
                    type: array
                  patched:
                    description: True once the template has held this target.
                    type: boolean
                  pending:
                    description: The one disruption whose outcome is not known yet.
                    nullable: true
                    properties:
                      at:
                        description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                        format: date-time
                        type: string
                      begun:
                        description: True once the disruption's effect has been seen in the cluster.
                        type: boolean
                      generation:
                        description: The workload's generation before the disruption.
                        format: int64
                        type: integer
                      kind:
                        enum:
                        - Evict
                        - Restart
                        - Rescue
                        - Roll
                        - Patch
                        type: string
                      offTarget:
                        description: The number of Pods that were off target before the disruption.
                        format: int64
                        type: integer
                      pod:
                        description: The Pod that was evicted or restarted.
                        nullable: true
                        properties:
                          name:
                            type: string
                          uid:
                            type: string
                        required:
                        - name
                        - uid
                        type: object
                      refusal:
                        description: The API server's reason for refusing the disruption.
                        nullable: true
                        type: string
                      target:
                        description: The id of the target that the disruption was for.
                        type: string
                    required:
                    - at
                    - generation
                    - kind
                    - offTarget
                    - target
                    type: object
                  reached:
                    description: True once every Pod has been at this target.
                    type: boolean
                  removal:
                    description: Present while Pods go back to the baseline because their policy is gone.
                    nullable: true
                    properties:
                      policy:
                        description: The AutoscalingPolicy that selects the workload.
                        properties:
                          defaultLimits:
                            description: The resources whose limits the policy says nothing of. A preview by someone who may not read it needs them.
                            items:
                              enum:
                              - cpu
                              - memory
                              type: string
                            type: array
                          holds:
                            description: The fallback reasons that the policy sets to `hold`, which are also needed once it is gone.
                            items:
                              type: string
                            type: array
                          name:
                            type: string
                          onPolicyRemoval:
                            description: The policy's `onPolicyRemoval`, copied here because it is needed once the policy is gone.
                            enum:
                            - "off"
                            - recreate
                            - inplace
                            type: string
                        required:
                        - name
                        - onPolicyRemoval
                        type: object
                      until:
                        description: The time at which snug gives up. Each disruption postpones it.
                        format: date-time
                        type: string
                    required:
                    - policy
                    - until
                    type: object
                  repatched:
                    description: How often snug has patched the template again after someone changed it back, and when it last did.
                    nullable: true
                    properties:
                      at:
                        description: The time of the last try.
                        format: date-time
                        type: string
                      count:
                        format: int64
                        type: integer
                      goal:
                        description: Identifies what the tries are for. Another goal starts the count afresh.
                        type: string
                      obstacle:
                        description: Who or what was in the way of the last try.
                        nullable: true
                        type: string
                    required:
                    - at
                    - count
                    type: object
                  replaced:
                    description: How many Pods snug has replaced for this target. A rollout counts as every replica.
                    nullable: true
                    properties:
                      at:
                        description: The time of the last try.
                        format: date-time
                        type: string
                      count:
                        format: int64
                        type: integer
                      goal:
                        description: Identifies what the tries are for. Another goal starts the count afresh.
                        type: string
                      obstacle:
                        description: Who or what was in the way of the last try.
                        nullable: true
                        type: string
                    required:
                    - at
                    - count
                    type: object
                  rescues:
                    description: The number of Pods that were already down when they were evicted for this target.
                    format: int64
                    type: integer
                  setbacks:
                    description: The disruptions in a row that were refused or had no effect.
                    nullable: true
                    properties:
                      at:
                        description: The time of the last try.
                        format: date-time
                        type: string
                      count:
                        format: int64
                        type: integer
                      goal:
                        description: Identifies what the tries are for. Another goal starts the count afresh.
                        type: string
                      obstacle:
                        description: Who or what was in the way of the last try.
                        nullable: true
                        type: string
                    required:
                    - at
                    - count
                    type: object
                  since:
                    description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                    format: date-time
                    type: string
                  target:
                    description: The id of the target that running Pods are brought to. It is empty for the baseline.
                    type: string
                required:
                - since
                - target
                type: object
              effectiveRequests:
                description: What the scheduler counts for one Pod. Present where that is not the sum of the template's containers.
                nullable: true
                properties:
                  baseline:
                    description: Without snug.
                    properties:
                      cpu:
                        type: string
                      memory:
                        type: string
                    type: object
                  recommended:
                    description: With the Recommendation. The requested amount stands in where nothing is recommended.
                    properties:
                      cpu:
                        type: string
                      memory:
                        type: string
                    type: object
                  requested:
                    description: The mean of the Pods that exist, any startup boost aside.
                    properties:
                      cpu:
                        type: string
                      memory:
                        type: string
                    type: object
                required:
                - baseline
                - recommended
                - requested
                type: object
              forecast:
                description: Where the Recommendation leads. Present where that is not simply to its own amounts.
                nullable: true
                properties:
                  held:
                    description: The savings that snug would not make, for one Pod.
                    items:
                      properties:
                        amounts:
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                        cause:
                          description: What holds it, in words.
                          type: string
                        fix:
                          description: What would free it.
                          type: string
                      required:
                      - amounts
                      - cause
                      - fix
                      type: object
                    type: array
                  requests:
                    description: What one Pod requests once the Recommendation is applied in full.
                    properties:
                      cpu:
                        type: string
                      memory:
                        type: string
                    type: object
                required:
                - requests
                type: object
              groupedBy:
                description: The label whose value names a group.
                nullable: true
                type: string
              guard:
                description: Decreases that are withheld, on trial, watched or reverted.
                nullable: true
                properties:
                  approved:
                    description: The target as it was approved, while a decrease in it is withheld.
                    nullable: true
                    properties:
                      adjustments:
                        description: Why `containers` differs from `recommended`.
                        items:
                          description: A reason as stored. Its code is a plain string, so that any version can read any other's.
                          properties:
                            message:
                              type: string
                            reason:
                              type: string
                          required:
                          - message
                          - reason
                          type: object
                        type: array
                      approvedAgainst:
                        additionalProperties:
                          description: Requests and limits.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                        description: What the containers asked for at approval. A Pod that asks for more keeps the higher value.
                        type: object
                      bridging:
                        description: True while the webhook goes on sizing Pods, after a switch to patching and until the first patch.
                        type: boolean
                      budget:
                        description: Present when a ResourceQuota covers the workload.
                        nullable: true
                        properties:
                          ceiling:
                            description: The most that a Pod may have, where the quota cannot afford the whole target.
                            properties:
                              limits:
                                properties:
                                  cpu:
                                    type: string
                                  memory:
                                    type: string
                                type: object
                              requests:
                                properties:
                                  cpu:
                                    type: string
                                  memory:
                                    type: string
                                type: object
                            type: object
                          hard:
                            description: The quota that the budget was shared out of.
                            properties:
                              limits:
                                properties:
                                  cpu:
                                    type: string
                                  memory:
                                    type: string
                                type: object
                              requests:
                                properties:
                                  cpu:
                                    type: string
                                  memory:
                                    type: string
                                type: object
                            type: object
                          perPod:
                            description: The quota set aside for each of those Pods.
                            properties:
                              limits:
                                properties:
                                  cpu:
                                    type: string
                                  memory:
                                    type: string
                                type: object
                              requests:
                                properties:
                                  cpu:
                                    type: string
                                  memory:
                                    type: string
                                type: object
                            type: object
                          pods:
                            description: "The number of Pods that share the quota: replicas plus surge."
                            format: int64
                            type: integer
                          reclaims:
                            description: True if running Pods are brought down to the ceiling too, because the quota was keeping Pods from being created.
                            type: boolean
                        required:
                        - perPod
                        - pods
                        type: object
                      bumped:
                        description: True while the target has floors, or Pods are still on their way back from them.
                        type: boolean
                      computed:
                        description: True if snug computed the Recommendation, so that no limit in it is the user's word.
                        type: boolean
                      containers:
                        additionalProperties:
                          description: Requests and limits.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                        description: "What Pods are given: the recommended sizes, within the bounds and the current step."
                        type: object
                      floors:
                        additionalProperties:
                          description: Requests and limits.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                        description: The least that each container gets, from bump-ups.
                        type: object
                      id:
                        description: Identifies the target. It changes whenever Pods should, and at each `snug apply`.
                        type: string
                      inTemplate:
                        description: True if the target goes into the template, so the webhook leaves Pods alone.
                        type: boolean
                      jvm:
                        description: The part of a target that is about heaps, by container.
                        properties:
                          approvedAgainst:
                            additionalProperties:
                              description: A heap's initial size (`xms`) and maximum size (`xmx`).
                              properties:
                                xms:
                                  description: The initial size of the heap.
                                  type: string
                                xmx:
                                  description: The maximum size of the heap.
                                  type: string
                              required:
                              - xms
                              - xmx
                              type: object
                            description: The owner's heaps at approval. A Pod that arrives with a larger one keeps it.
                            type: object
                          exempt:
                            description: The containers that a label says are no JVM, whatever flags they have.
                            items:
                              type: string
                            type: array
                          heaps:
                            additionalProperties:
                              description: A heap's initial size (`xms`) and maximum size (`xmx`).
                              properties:
                                xms:
                                  description: The initial size of the heap.
                                  type: string
                                xmx:
                                  description: The maximum size of the heap.
                                  type: string
                              required:
                              - xms
                              - xmx
                              type: object
                            description: The heaps that Pods are given.
                            type: object
                          recommended:
                            additionalProperties:
                              description: A heap's initial size (`xms`) and maximum size (`xmx`).
                              properties:
                                xms:
                                  description: The initial size of the heap.
                                  type: string
                                xmx:
                                  description: The maximum size of the heap.
                                  type: string
                              required:
                              - xms
                              - xmx
                              type: object
                            type: object
                        type: object
                      limits:
                        additionalProperties:
                          description: The limit policies of one container. A resource with no policy follows the built-in rule.
                          properties:
                            cpu:
                              nullable: true
                              properties:
                                implied:
                                  description: True if nobody chose this policy, which then gives way to a recommended limit and to the Pod's QoS class.
                                  type: boolean
                                policy:
                                  enum:
                                  - RequestsRaiseLimitsIfNeeded
                                  - RequestsAndLimits
                                  - RequestsOnly
                                  - RemoveLimits
                                  - KeepRatio
                                  type: string
                                ratio:
                                  description: The limit divided by the request, for the two policies that take a ratio.
                                  nullable: true
                                  type: string
                              required:
                              - policy
                              type: object
                            max:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            memory:
                              nullable: true
                              properties:
                                implied:
                                  description: True if nobody chose this policy, which then gives way to a recommended limit and to the Pod's QoS class.
                                  type: boolean
                                policy:
                                  enum:
                                  - RequestsRaiseLimitsIfNeeded
                                  - RequestsAndLimits
                                  - RequestsOnly
                                  - RemoveLimits
                                  - KeepRatio
                                  type: string
                                ratio:
                                  description: The limit divided by the request, for the two policies that take a ratio.
                                  nullable: true
                                  type: string
                              required:
                              - policy
                              type: object
                            min:
                              description: Bounds on a limit that snug works out.
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            wholeCores:
                              description: True if the container's CPU is rounded up to whole cores.
                              type: boolean
                          type: object
                        description: The limit policies, by container.
                        type: object
                      lowersPodLevel:
                        description: True if a new Pod's pod-level requests come down with its containers'.
                        type: boolean
                      raisesAtOnce:
                        description: True if CPU requests rise with the load, past the schedule and the thresholds.
                        type: boolean
                      recommendation:
                        description: The Recommendation behind the target. It is empty for a target that only carries bump-ups.
                        properties:
                          generation:
                            format: int64
                            type: integer
                          name:
                            type: string
                          uid:
                            type: string
                        required:
                        - generation
                        - name
                        - uid
                        type: object
                      recommended:
                        additionalProperties:
                          description: Requests and limits.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                        description: What the Recommendation said, by container.
                        type: object
                      request:
                        description: The `applyRequest` that approved it. Such a target is delivered without auto-deploy, in any window.
                        nullable: true
                        type: string
                      room:
                        description: The most that an increase may bring a new Pod's requests to, for the nodes that it can go to.
                        properties:
                          cpu:
                            type: string
                          memory:
                            type: string
                        type: object
                      scalesCeilings:
                        description: True if a new Pod's Go and Node.js ceilings follow its size.
                        type: boolean
                      shrink:
                        description: Present under `hpa.shrink-at-min-replicas`.
                        nullable: true
                        properties:
                          resumesAt:
                            description: Pods keep their template's CPU until this time.
                            format: date-time
                            nullable: true
                            type: string
                          scaledOut:
                            description: True while the HPA runs more than its fewest replicas.
                            type: boolean
                          strikes:
                            description: How often the HPA has lately scaled out while CPU was below the template's.
                            format: int64
                            type: integer
                        required:
                        - scaledOut
                        - strikes
                        type: object
                      step:
                        description: When the current step was taken, and from what.
                        nullable: true
                        properties:
                          at:
                            description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                            format: date-time
                            type: string
                          from:
                            additionalProperties:
                              description: Requests and limits.
                              properties:
                                limits:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                                requests:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                              type: object
                            type: object
                          hasMore:
                            description: Whether further steps follow before the Recommendation is reached.
                            nullable: true
                            type: boolean
                        required:
                        - at
                        - from
                        type: object
                    required:
                    - approvedAgainst
                    - containers
                    - recommendation
                    type: object
                  backOffs:
                    items:
                      properties:
                        at:
                          description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                          format: date-time
                          type: string
                        cause:
                          type: string
                        container:
                          type: string
                        resource:
                          enum:
                          - cpu
                          - memory
                          type: string
                        size:
                          description: The size that did harm. Neither it nor a smaller one is tried before `until`.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                        strikes:
                          description: How often a decrease of this resource has been reverted.
                          format: int64
                          type: integer
                        until:
                          description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                          format: date-time
                          type: string
                      required:
                      - at
                      - cause
                      - container
                      - resource
                      - size
                      - strikes
                      - until
                      type: object
                    type: array
                  dormant:
                    description: Decreases that are no longer watched. The watch resumes when more Pods get them.
                    items:
                      description: A decrease of one resource of one container.
                      properties:
                        at:
                          description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                          format: date-time
                          type: string
                        background:
                          additionalProperties:
                            format: int64
                            type: integer
                          description: The percentage of Pods that had each symptom without this decrease.
                          type: object
                        container:
                          type: string
                        from:
                          description: Requests and limits.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                        good:
                          description: The container's part of the target before the decrease, which a revert restores.
                          properties:
                            approvedAgainst:
                              description: Requests and limits.
                              properties:
                                limits:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                                requests:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                              type: object
                            heap:
                              description: A heap's initial size (`xms`) and maximum size (`xmx`).
                              nullable: true
                              properties:
                                xms:
                                  description: The initial size of the heap.
                                  type: string
                                xmx:
                                  description: The maximum size of the heap.
                                  type: string
                              required:
                              - xms
                              - xmx
                              type: object
                            limits:
                              description: The limit policies of one container. A resource with no policy follows the built-in rule.
                              properties:
                                cpu:
                                  nullable: true
                                  properties:
                                    implied:
                                      description: True if nobody chose this policy, which then gives way to a recommended limit and to the Pod's QoS class.
                                      type: boolean
                                    policy:
                                      enum:
                                      - RequestsRaiseLimitsIfNeeded
                                      - RequestsAndLimits
                                      - RequestsOnly
                                      - RemoveLimits
                                      - KeepRatio
                                      type: string
                                    ratio:
                                      description: The limit divided by the request, for the two policies that take a ratio.
                                      nullable: true
                                      type: string
                                  required:
                                  - policy
                                  type: object
                                max:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                                memory:
                                  nullable: true
                                  properties:
                                    implied:
                                      description: True if nobody chose this policy, which then gives way to a recommended limit and to the Pod's QoS class.
                                      type: boolean
                                    policy:
                                      enum:
                                      - RequestsRaiseLimitsIfNeeded
                                      - RequestsAndLimits
                                      - RequestsOnly
                                      - RemoveLimits
                                      - KeepRatio
                                      type: string
                                    ratio:
                                      description: The limit divided by the request, for the two policies that take a ratio.
                                      nullable: true
                                      type: string
                                  required:
                                  - policy
                                  type: object
                                min:
                                  description: Bounds on a limit that snug works out.
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                                wholeCores:
                                  description: True if the container's CPU is rounded up to whole cores.
                                  type: boolean
                              type: object
                            resources:
                              description: Requests and limits.
                              properties:
                                limits:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                                requests:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                              type: object
                          required:
                          - approvedAgainst
                          - limits
                          - resources
                          type: object
                        pods:
                          default: 0
                          description: The most Pods that have had this decrease at once.
                          format: int64
                          type: integer
                        resource:
                          enum:
                          - cpu
                          - memory
                          type: string
                        spread:
                          description: The time at which `pods` last rose. The watch counts from here.
                          format: date-time
                          nullable: true
                          type: string
                        to:
                          description: Requests and limits.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                      required:
                      - at
                      - container
                      - from
                      - good
                      - resource
                      - to
                      type: object
                    type: array
                  floors:
                    description: The sizes under which a container has failed. They stand until `snug apply`.
                    items:
                      properties:
                        at:
                          description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                          format: date-time
                          type: string
                        cause:
                          type: string
                        container:
                          type: string
                        failed:
                          description: The amounts that failed. No decrease goes below a quarter more than these.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                        failure:
                          enum:
                          - OOMKilled
                          - Evicted
                          - CannotStart
                          - Throttled
                          - NearLimit
                          - Reverted
                          type: string
                        resource:
                          enum:
                          - cpu
                          - memory
                          type: string
                      required:
                      - at
                      - cause
                      - container
                      - failed
                      - failure
                      - resource
                      type: object
                    type: array
                  noRoom:
                    description: The increases that have left a Pod with no room on any node.
                    items:
                      properties:
                        at:
                          description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                          format: date-time
                          type: string
                        cause:
                          type: string
                        nodes:
                          description: The nodes on which running Pods give the increase up too, for a Pod that had no room even without one.
                          items:
                            type: string
                          type: array
                        resource:
                          enum:
                          - cpu
                          - memory
                          type: string
                        strikes:
                          format: int64
                          type: integer
                        until:
                          description: New Pods request no more of the resource than their template until this time.
                          format: date-time
                          type: string
                      required:
                      - at
                      - cause
                      - resource
                      - strikes
                      - until
                      type: object
                    type: array
                  raises:
                    description: The resources that the workload's owner has raised in the template.
                    items:
                      properties:
                        container:
                          type: string
                        running:
                          description: The time at which a Pod of the new release was first ready.
                          format: date-time
                          nullable: true
                          type: string
                        to:
                          description: Requests and limits.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                      required:
                      - container
                      - to
                      type: object
                    type: array
                  reverting:
                    description: True while Pods are on their way back from a decrease.
                    type: boolean
                  soak:
                    description: Decreases that only the canary has.
                    nullable: true
                    properties:
                      asked:
                        description: True if `snug apply` asked for the decreases, so the soak can pass outside an update window.
                        type: boolean
                      began:
                        description: The time at which the canary's status first showed the new size.
                        format: date-time
                        nullable: true
                        type: string
                      canary:
                        nullable: true
                        properties:
                          name:
                            type: string
                          uid:
                            type: string
                        required:
                        - name
                        - uid
                        type: object
                      cuts:
                        items:
                          description: A decrease of one resource of one container.
                          properties:
                            at:
                              description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                              format: date-time
                              type: string
                            background:
                              additionalProperties:
                                format: int64
                                type: integer
                              description: The percentage of Pods that had each symptom without this decrease.
                              type: object
                            container:
                              type: string
                            from:
                              description: Requests and limits.
                              properties:
                                limits:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                                requests:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                              type: object
                            good:
                              description: The container's part of the target before the decrease, which a revert restores.
                              properties:
                                approvedAgainst:
                                  description: Requests and limits.
                                  properties:
                                    limits:
                                      properties:
                                        cpu:
                                          type: string
                                        memory:
                                          type: string
                                      type: object
                                    requests:
                                      properties:
                                        cpu:
                                          type: string
                                        memory:
                                          type: string
                                      type: object
                                  type: object
                                heap:
                                  description: A heap's initial size (`xms`) and maximum size (`xmx`).
                                  nullable: true
                                  properties:
                                    xms:
                                      description: The initial size of the heap.
                                      type: string
                                    xmx:
                                      description: The maximum size of the heap.
                                      type: string
                                  required:
                                  - xms
                                  - xmx
                                  type: object
                                limits:
                                  description: The limit policies of one container. A resource with no policy follows the built-in rule.
                                  properties:
                                    cpu:
                                      nullable: true
                                      properties:
                                        implied:
                                          description: True if nobody chose this policy, which then gives way to a recommended limit and to the Pod's QoS class.
                                          type: boolean
                                        policy:
                                          enum:
                                          - RequestsRaiseLimitsIfNeeded
                                          - RequestsAndLimits
                                          - RequestsOnly
                                          - RemoveLimits
                                          - KeepRatio
                                          type: string
                                        ratio:
                                          description: The limit divided by the request, for the two policies that take a ratio.
                                          nullable: true
                                          type: string
                                      required:
                                      - policy
                                      type: object
                                    max:
                                      properties:
                                        cpu:
                                          type: string
                                        memory:
                                          type: string
                                      type: object
                                    memory:
                                      nullable: true
                                      properties:
                                        implied:
                                          description: True if nobody chose this policy, which then gives way to a recommended limit and to the Pod's QoS class.
                                          type: boolean
                                        policy:
                                          enum:
                                          - RequestsRaiseLimitsIfNeeded
                                          - RequestsAndLimits
                                          - RequestsOnly
                                          - RemoveLimits
                                          - KeepRatio
                                          type: string
                                        ratio:
                                          description: The limit divided by the request, for the two policies that take a ratio.
                                          nullable: true
                                          type: string
                                      required:
                                      - policy
                                      type: object
                                    min:
                                      description: Bounds on a limit that snug works out.
                                      properties:
                                        cpu:
                                          type: string
                                        memory:
                                          type: string
                                      type: object
                                    wholeCores:
                                      description: True if the container's CPU is rounded up to whole cores.
                                      type: boolean
                                  type: object
                                resources:
                                  description: Requests and limits.
                                  properties:
                                    limits:
                                      properties:
                                        cpu:
                                          type: string
                                        memory:
                                          type: string
                                      type: object
                                    requests:
                                      properties:
                                        cpu:
                                          type: string
                                        memory:
                                          type: string
                                      type: object
                                  type: object
                              required:
                              - approvedAgainst
                              - limits
                              - resources
                              type: object
                            pods:
                              default: 0
                              description: The most Pods that have had this decrease at once.
                              format: int64
                              type: integer
                            resource:
                              enum:
                              - cpu
                              - memory
                              type: string
                            spread:
                              description: The time at which `pods` last rose. The watch counts from here.
                              format: date-time
                              nullable: true
                              type: string
                            to:
                              description: Requests and limits.
                              properties:
                                limits:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                                requests:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                              type: object
                          required:
                          - at
                          - container
                          - from
                          - good
                          - resource
                          - to
                          type: object
                        type: array
                      ends:
                        description: The earliest time at which the soak can pass.
                        format: date-time
                        nullable: true
                        type: string
                      since:
                        description: The time at which the canary was picked, or the wait for one began.
                        format: date-time
                        type: string
                      unable:
                        description: The UIDs of earlier canaries, which could not be resized.
                        items:
                          type: string
                        type: array
                    required:
                    - cuts
                    - since
                    type: object
                  suspicion:
                    description: A symptom that unchanged Pods may yet turn out to share.
                    nullable: true
                    properties:
                      at:
                        description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                        format: date-time
                        type: string
                      pod:
                        type: string
                      symptom:
                        type: string
                    required:
                    - at
                    - pod
                    - symptom
                    type: object
                  watched:
                    description: Decreases that are in force, oldest first.
                    items:
                      description: A decrease of one resource of one container.
                      properties:
                        at:
                          description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                          format: date-time
                          type: string
                        background:
                          additionalProperties:
                            format: int64
                            type: integer
                          description: The percentage of Pods that had each symptom without this decrease.
                          type: object
                        container:
                          type: string
                        from:
                          description: Requests and limits.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                        good:
                          description: The container's part of the target before the decrease, which a revert restores.
                          properties:
                            approvedAgainst:
                              description: Requests and limits.
                              properties:
                                limits:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                                requests:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                              type: object
                            heap:
                              description: A heap's initial size (`xms`) and maximum size (`xmx`).
                              nullable: true
                              properties:
                                xms:
                                  description: The initial size of the heap.
                                  type: string
                                xmx:
                                  description: The maximum size of the heap.
                                  type: string
                              required:
                              - xms
                              - xmx
                              type: object
                            limits:
                              description: The limit policies of one container. A resource with no policy follows the built-in rule.
                              properties:
                                cpu:
                                  nullable: true
                                  properties:
                                    implied:
                                      description: True if nobody chose this policy, which then gives way to a recommended limit and to the Pod's QoS class.
                                      type: boolean
                                    policy:
                                      enum:
                                      - RequestsRaiseLimitsIfNeeded
                                      - RequestsAndLimits
                                      - RequestsOnly
                                      - RemoveLimits
                                      - KeepRatio
                                      type: string
                                    ratio:
                                      description: The limit divided by the request, for the two policies that take a ratio.
                                      nullable: true
                                      type: string
                                  required:
                                  - policy
                                  type: object
                                max:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                                memory:
                                  nullable: true
                                  properties:
                                    implied:
                                      description: True if nobody chose this policy, which then gives way to a recommended limit and to the Pod's QoS class.
                                      type: boolean
                                    policy:
                                      enum:
                                      - RequestsRaiseLimitsIfNeeded
                                      - RequestsAndLimits
                                      - RequestsOnly
                                      - RemoveLimits
                                      - KeepRatio
                                      type: string
                                    ratio:
                                      description: The limit divided by the request, for the two policies that take a ratio.
                                      nullable: true
                                      type: string
                                  required:
                                  - policy
                                  type: object
                                min:
                                  description: Bounds on a limit that snug works out.
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                                wholeCores:
                                  description: True if the container's CPU is rounded up to whole cores.
                                  type: boolean
                              type: object
                            resources:
                              description: Requests and limits.
                              properties:
                                limits:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                                requests:
                                  properties:
                                    cpu:
                                      type: string
                                    memory:
                                      type: string
                                  type: object
                              type: object
                          required:
                          - approvedAgainst
                          - limits
                          - resources
                          type: object
                        pods:
                          default: 0
                          description: The most Pods that have had this decrease at once.
                          format: int64
                          type: integer
                        resource:
                          enum:
                          - cpu
                          - memory
                          type: string
                        spread:
                          description: The time at which `pods` last rose. The watch counts from here.
                          format: date-time
                          nullable: true
                          type: string
                        to:
                          description: Requests and limits.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                      required:
                      - at
                      - container
                      - from
                      - good
                      - resource
                      - to
                      type: object
                    type: array
                type: object
              idleSince:
                description: Since when a group or a node class has had no Pod. Its Sizing is deleted after 15 days of that.
                format: date-time
                nullable: true
                type: string
              injected:
                additionalProperties:
                  description: Requests and limits.
                  properties:
                    limits:
                      properties:
                        cpu:
                          type: string
                        memory:
                          type: string
                      type: object
                    requests:
                      properties:
                        cpu:
                          type: string
                        memory:
                          type: string
                      type: object
                  type: object
                description: What the sidecars that a webhook injects ask for. Present under `injected-containers`.
                type: object
              jvmHeapBaselines:
                additionalProperties:
                  description: A heap's initial size (`xms`) and maximum size (`xmx`).
                  properties:
                    xms:
                      description: The initial size of the heap.
                      type: string
                    xmx:
                      description: The maximum size of the heap.
                      type: string
                  required:
                  - xms
                  - xmx
                  type: object
                description: The heaps that the owner's flags give, where they are known.
                type: object
              nextHeaps:
                additionalProperties:
                  description: A heap's initial size (`xms`) and maximum size (`xmx`).
                  properties:
                    xms:
                      description: The initial size of the heap.
                      type: string
                    xmx:
                      description: The maximum size of the heap.
                      type: string
                  required:
                  - xms
                  - xmx
                  type: object
                description: The heaps that snug sets in the next Pod.
                type: object
              nextPod:
                additionalProperties:
                  description: Requests and limits.
                  properties:
                    limits:
                      properties:
                        cpu:
                          type: string
                        memory:
                          type: string
                      type: object
                    requests:
                      properties:
                        cpu:
                          type: string
                        memory:
                          type: string
                      type: object
                  type: object
                description: What the next Pod gets, by container, any startup boost aside.
                type: object
              podRequests:
                description: What the next Pod requests in all.
                properties:
                  cpu:
                    type: string
                  memory:
                    type: string
                type: object
              pods:
                description: How many Pods are at the target, and why the others are not. Absent when there is no target.
                nullable: true
                properties:
                  atTarget:
                    format: int64
                    type: integer
                  offTarget:
                    description: Up to a hundred of the Pods that are off target.
                    items:
                      description: A reason as stored. Its code is a plain string, so that any version can read any other's.
                      properties:
                        message:
                          type: string
                        name:
                          type: string
                        next:
                          description: What happens to the Pod next, and when.
                          type: string
                        reason:
                          type: string
                      required:
                      - message
                      - name
                      - reason
                      type: object
                    type: array
                  requests:
                    additionalProperties:
                      properties:
                        cpu:
                          type: string
                        memory:
                          type: string
                      type: object
                    description: What the Pods request on average, by container, any startup boost aside.
                    type: object
                  total:
                    format: int64
                    type: integer
                required:
                - atTarget
                - total
                type: object
              policy:
                description: The AutoscalingPolicy that wins the workload.
                nullable: true
                properties:
                  defaultLimits:
                    description: The resources whose limits the policy says nothing of. A preview by someone who may not read it needs them.
                    items:
                      enum:
                      - cpu
                      - memory
                      type: string
                    type: array
                  holds:
                    description: The fallback reasons that the policy sets to `hold`, which are also needed once it is gone.
                    items:
                      type: string
                    type: array
                  name:
                    type: string
                  onPolicyRemoval:
                    description: The policy's `onPolicyRemoval`, copied here because it is needed once the policy is gone.
                    enum:
                    - "off"
                    - recreate
                    - inplace
                    type: string
                required:
                - name
                - onPolicyRemoval
                type: object
              reasons:
                description: Where the next Pod differs from the target, and settings that are ignored.
                items:
                  description: A reason as stored. Its code is a plain string, so that any version can read any other's.
                  properties:
                    message:
                      type: string
                    reason:
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              recommended:
                additionalProperties:
                  description: Requests and limits.
                  properties:
                    limits:
                      properties:
                        cpu:
                          type: string
                        memory:
                          type: string
                      type: object
                    requests:
                      properties:
                        cpu:
                          type: string
                        memory:
                          type: string
                      type: object
                  type: object
                description: What the workload's Recommendation says now, approved or not, by container.
                type: object
              recommender:
                description: The policy and source behind the computed Recommendation, its arithmetic, and any reports.
                nullable: true
                properties:
                  computedAt:
                    description: When the arithmetic was done.
                    format: date-time
                    nullable: true
                    type: string
                  horizon:
                    description: How long a size has to last, which the schedule and the method decide.
                    nullable: true
                    type: string
                  jvms:
                    default: []
                    description: The containers that report a JVM's metrics.
                    items:
                      type: string
                    type: array
                  message:
                    type: string
                  notes:
                    description: What decides an amount other than usage, and what the user could change.
                    items:
                      description: A reason as stored. Its code is a plain string, so that any version can read any other's.
                      properties:
                        message:
                          type: string
                        reason:
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    type: array
                  policy:
                    description: The RecommendationPolicy or preset.
                    type: string
                  reason:
                    type: string
                  reports:
                    default: []
                    description: The results of a policy that only reports.
                    items:
                      properties:
                        container:
                          type: string
                        model:
                          type: string
                        resources:
                          description: Requests and limits.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                        term:
                          type: string
                      required:
                      - container
                      - model
                      - resources
                      - term
                      type: object
                    type: array
                  source:
                    type: string
                  workings:
                    default: []
                    description: The arithmetic, as of the last time that the Recommendation changed.
                    items:
                      type: string
                    type: array
                required:
                - message
                - policy
                - reason
                - source
                type: object
              reliability:
                description: The counts of OOM kills and CPU pressure, the last 20 of each, and the bump-ups.
                nullable: true
                properties:
                  bumpUps:
                    items:
                      properties:
                        atCeiling:
                          type: boolean
                        beforeKill:
                          description: True if it answers memory that came near its limit, and no kill.
                          type: boolean
                        container:
                          type: string
                        first:
                          description: The size before the first bump-up, which sets the ceiling.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                        raisedAt:
                          description: The time at which `size` last rose.
                          format: date-time
                          type: string
                        resource:
                          enum:
                          - cpu
                          - memory
                          type: string
                        size:
                          description: The least that the container gets.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                        until:
                          description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                          format: date-time
                          type: string
                      required:
                      - container
                      - first
                      - raisedAt
                      - resource
                      - size
                      - until
                      type: object
                    type: array
                  counted:
                    description: The kills that Pods' statuses still show, so that none is counted twice.
                    items:
                      type: string
                    type: array
                  cpuPressureEvents:
                    format: int64
                    type: integer
                  episodes:
                    description: The episodes of pressure that have been counted and have not ended.
                    items:
                      properties:
                        container:
                          type: string
                        node:
                          type: string
                      required:
                      - container
                      - node
                      type: object
                    type: array
                  oomKills:
                    format: int64
                    type: integer
                  recent:
                    description: The last 20 OOM kills and the last 20 pressure events, oldest first.
                    items:
                      properties:
                        at:
                          description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                          format: date-time
                          type: string
                        container:
                          type: string
                        pod:
                          type: string
                        resource:
                          description: The resource is `memory` for an OOM kill, and `cpu` for pressure.
                          enum:
                          - cpu
                          - memory
                          type: string
                      required:
                      - at
                      - container
                      - pod
                      - resource
                      type: object
                    type: array
                required:
                - cpuPressureEvents
                - oomKills
                type: object
              replicas:
                description: How many Pods the workload's owner wants. Absent for a Job, a CronJob or a group.
                format: int64
                nullable: true
                type: integer
              running:
                additionalProperties:
                  description: Requests and limits.
                  properties:
                    limits:
                      properties:
                        cpu:
                          type: string
                        memory:
                          type: string
                      type: object
                    requests:
                      properties:
                        cpu:
                          type: string
                        memory:
                          type: string
                      type: object
                  type: object
                description: What the Pods have on average, by container. Present where they have no target, and differ from the next Pod.
                type: object
              runtimeProfile:
                description: Each container's language, and the primary one.
                nullable: true
                properties:
                  containerRuntimeLanguages:
                    additionalProperties:
                      type: string
                    type: object
                  primaryContainerName:
                    type: string
                  primaryRuntimeLanguage:
                    description: The primary container's language. Policies select on it as the label `snug.dev/primary-runtime-language`.
                    nullable: true
                    type: string
                required:
                - containerRuntimeLanguages
                - primaryContainerName
                type: object
              scalerMoves:
                description: How often an HPA's target has had to be moved off the same value.
                items:
                  description: "How often snug has had to move one scaler's targets off the same values. The Sizing keeps this count, because\nwhatever reverts the targets may remove the scaler's annotation too."
                  properties:
                    at:
                      description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                      format: date-time
                      type: string
                    count:
                      format: int64
                      type: integer
                    from:
                      items:
                        format: int64
                        type: integer
                      type: array
                    resourceVersion:
                      description: The scaler's resource version before the last move.
                      type: string
                    scaler:
                      description: The scaler's kind and name.
                      type: string
                    to:
                      description: The targets of the last move.
                      items:
                        format: int64
                        type: integer
                      type: array
                  required:
                  - at
                  - count
                  - from
                  - resourceVersion
                  - scaler
                  type: object
                type: array
              settings:
                additionalProperties:
                  properties:
                    source:
                      description: "Where the value comes from: `built-in`, `cluster-defaults`, `policy NAME`, `namespace`, `owner` or `workload`."
                      type: string
                    value:
                      type: string
                  required:
                  - source
                  - value
                  type: object
                description: The settings that were set, and the main defaults, by key.
                type: object
              target:
                description: The last approved target, less any decrease that the guard withholds.
                nullable: true
                properties:
                  adjustments:
                    description: Why `containers` differs from `recommended`.
                    items:
                      description: A reason as stored. Its code is a plain string, so that any version can read any other's.
                      properties:
                        message:
                          type: string
                        reason:
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    type: array
                  approvedAgainst:
                    additionalProperties:
                      description: Requests and limits.
                      properties:
                        limits:
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                        requests:
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                      type: object
                    description: What the containers asked for at approval. A Pod that asks for more keeps the higher value.
                    type: object
                  bridging:
                    description: True while the webhook goes on sizing Pods, after a switch to patching and until the first patch.
                    type: boolean
                  budget:
                    description: Present when a ResourceQuota covers the workload.
                    nullable: true
                    properties:
                      ceiling:
                        description: The most that a Pod may have, where the quota cannot afford the whole target.
                        properties:
                          limits:
                            properties:
                              cpu:
                                type: string
                              memory:
                                type: string
                            type: object
                          requests:
                            properties:
                              cpu:
                                type: string
                              memory:
                                type: string
                            type: object
                        type: object
                      hard:
                        description: The quota that the budget was shared out of.
                        properties:
                          limits:
                            properties:
                              cpu:
                                type: string
                              memory:
                                type: string
                            type: object
                          requests:
                            properties:
                              cpu:
                                type: string
                              memory:
                                type: string
                            type: object
                        type: object
                      perPod:
                        description: The quota set aside for each of those Pods.
                        properties:
                          limits:
                            properties:
                              cpu:
                                type: string
                              memory:
                                type: string
                            type: object
                          requests:
                            properties:
                              cpu:
                                type: string
                              memory:
                                type: string
                            type: object
                        type: object
                      pods:
                        description: "The number of Pods that share the quota: replicas plus surge."
                        format: int64
                        type: integer
                      reclaims:
                        description: True if running Pods are brought down to the ceiling too, because the quota was keeping Pods from being created.
                        type: boolean
                    required:
                    - perPod
                    - pods
                    type: object
                  bumped:
                    description: True while the target has floors, or Pods are still on their way back from them.
                    type: boolean
                  computed:
                    description: True if snug computed the Recommendation, so that no limit in it is the user's word.
                    type: boolean
                  containers:
                    additionalProperties:
                      description: Requests and limits.
                      properties:
                        limits:
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                        requests:
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                      type: object
                    description: "What Pods are given: the recommended sizes, within the bounds and the current step."
                    type: object
                  floors:
                    additionalProperties:
                      description: Requests and limits.
                      properties:
                        limits:
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                        requests:
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                      type: object
                    description: The least that each container gets, from bump-ups.
                    type: object
                  id:
                    description: Identifies the target. It changes whenever Pods should, and at each `snug apply`.
                    type: string
                  inTemplate:
                    description: True if the target goes into the template, so the webhook leaves Pods alone.
                    type: boolean
                  jvm:
                    description: The part of a target that is about heaps, by container.
                    properties:
                      approvedAgainst:
                        additionalProperties:
                          description: A heap's initial size (`xms`) and maximum size (`xmx`).
                          properties:
                            xms:
                              description: The initial size of the heap.
                              type: string
                            xmx:
                              description: The maximum size of the heap.
                              type: string
                          required:
                          - xms
                          - xmx
                          type: object
                        description: The owner's heaps at approval. A Pod that arrives with a larger one keeps it.
                        type: object
                      exempt:
                        description: The containers that a label says are no JVM, whatever flags they have.
                        items:
                          type: string
                        type: array
                      heaps:
                        additionalProperties:
                          description: A heap's initial size (`xms`) and maximum size (`xmx`).
                          properties:
                            xms:
                              description: The initial size of the heap.
                              type: string
                            xmx:
                              description: The maximum size of the heap.
                              type: string
                          required:
                          - xms
                          - xmx
                          type: object
                        description: The heaps that Pods are given.
                        type: object
                      recommended:
                        additionalProperties:
                          description: A heap's initial size (`xms`) and maximum size (`xmx`).
                          properties:
                            xms:
                              description: The initial size of the heap.
                              type: string
                            xmx:
                              description: The maximum size of the heap.
                              type: string
                          required:
                          - xms
                          - xmx
                          type: object
                        type: object
                    type: object
                  limits:
                    additionalProperties:
                      description: The limit policies of one container. A resource with no policy follows the built-in rule.
                      properties:
                        cpu:
                          nullable: true
                          properties:
                            implied:
                              description: True if nobody chose this policy, which then gives way to a recommended limit and to the Pod's QoS class.
                              type: boolean
                            policy:
                              enum:
                              - RequestsRaiseLimitsIfNeeded
                              - RequestsAndLimits
                              - RequestsOnly
                              - RemoveLimits
                              - KeepRatio
                              type: string
                            ratio:
                              description: The limit divided by the request, for the two policies that take a ratio.
                              nullable: true
                              type: string
                          required:
                          - policy
                          type: object
                        max:
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                        memory:
                          nullable: true
                          properties:
                            implied:
                              description: True if nobody chose this policy, which then gives way to a recommended limit and to the Pod's QoS class.
                              type: boolean
                            policy:
                              enum:
                              - RequestsRaiseLimitsIfNeeded
                              - RequestsAndLimits
                              - RequestsOnly
                              - RemoveLimits
                              - KeepRatio
                              type: string
                            ratio:
                              description: The limit divided by the request, for the two policies that take a ratio.
                              nullable: true
                              type: string
                          required:
                          - policy
                          type: object
                        min:
                          description: Bounds on a limit that snug works out.
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                        wholeCores:
                          description: True if the container's CPU is rounded up to whole cores.
                          type: boolean
                      type: object
                    description: The limit policies, by container.
                    type: object
                  lowersPodLevel:
                    description: True if a new Pod's pod-level requests come down with its containers'.
                    type: boolean
                  raisesAtOnce:
                    description: True if CPU requests rise with the load, past the schedule and the thresholds.
                    type: boolean
                  recommendation:
                    description: The Recommendation behind the target. It is empty for a target that only carries bump-ups.
                    properties:
                      generation:
                        format: int64
                        type: integer
                      name:
                        type: string
                      uid:
                        type: string
                    required:
                    - generation
                    - name
                    - uid
                    type: object
                  recommended:
                    additionalProperties:
                      description: Requests and limits.
                      properties:
                        limits:
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                        requests:
                          properties:
                            cpu:
                              type: string
                            memory:
                              type: string
                          type: object
                      type: object
                    description: What the Recommendation said, by container.
                    type: object
                  request:
                    description: The `applyRequest` that approved it. Such a target is delivered without auto-deploy, in any window.
                    nullable: true
                    type: string
                  room:
                    description: The most that an increase may bring a new Pod's requests to, for the nodes that it can go to.
                    properties:
                      cpu:
                        type: string
                      memory:
                        type: string
                    type: object
                  scalesCeilings:
                    description: True if a new Pod's Go and Node.js ceilings follow its size.
                    type: boolean
                  shrink:
                    description: Present under `hpa.shrink-at-min-replicas`.
                    nullable: true
                    properties:
                      resumesAt:
                        description: Pods keep their template's CPU until this time.
                        format: date-time
                        nullable: true
                        type: string
                      scaledOut:
                        description: True while the HPA runs more than its fewest replicas.
                        type: boolean
                      strikes:
                        description: How often the HPA has lately scaled out while CPU was below the template's.
                        format: int64
                        type: integer
                    required:
                    - scaledOut
                    - strikes
                    type: object
                  step:
                    description: When the current step was taken, and from what.
                    nullable: true
                    properties:
                      at:
                        description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                        format: date-time
                        type: string
                      from:
                        additionalProperties:
                          description: Requests and limits.
                          properties:
                            limits:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                            requests:
                              properties:
                                cpu:
                                  type: string
                                memory:
                                  type: string
                              type: object
                          type: object
                        type: object
                      hasMore:
                        description: Whether further steps follow before the Recommendation is reached.
                        nullable: true
                        type: boolean
                    required:
                    - at
                    - from
                    type: object
                required:
                - approvedAgainst
                - containers
                - recommendation
                type: object
              unschedulable:
                description: How many Pods no node has room for. Savings leave those out.
                format: int64
                nullable: true
                type: integer
              userRecommendation:
                description: The name of that Recommendation, if a user wrote it and not snug.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Sizing
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usagehistories.snug.dev
spec:
  group: snug.dev
  names:
    categories:
    - snug
    kind: UsageHistory
    plural: usagehistories
    singular: usagehistory
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.targetRef.name
      name: Workload
      type: string
    - jsonPath: .spec.savedAt
      name: Saved
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: What one workload's containers have used. Written by snug.
        properties:
          spec:
            properties:
              containers:
                default: []
                description: Each container's usage.
                items:
                  properties:
                    name:
                      description: The container's name.
                      type: string
                    observed:
                      description: The span of time over which the container has been measured.
                      nullable: true
                      properties:
                        from:
                          description: The learning period of snug's own Recommendations counts from here.
                          format: date-time
                          type: string
                        runs:
                          description: How many of a group's runs were measured. A group learns by these, and not by days.
                          format: int64
                          nullable: true
                          type: integer
                        until:
                          description: The validity period counts from here.
                          format: date-time
                          type: string
                      required:
                      - from
                      - until
                      type: object
                    series:
                      description: The samples, compressed and in base64.
                      type: string
                  required:
                  - name
                  - series
                  type: object
                type: array
              cursor:
                description: How far Prometheus has been read.
                nullable: true
                properties:
                  source:
                    description: A hash of the server and the queries. When it changes, the past is read again.
                    type: string
                  until:
                    description: The time up to which the source has been read.
                    format: date-time
                    type: string
                required:
                - source
                - until
                type: object
              savedAt:
                description: When snug saved this.
                format: date-time
                type: string
              summary:
                description: Whether the series are only a summary for charts, because Prometheus keeps the past.
                nullable: true
                type: boolean
              targetRef:
                description: A workload in the same namespace.
                properties:
                  apiVersion:
                    description: The workload's API version, which may be left out for Kubernetes' own kinds.
                    maxLength: 253
                    nullable: true
                    type: string
                  kind:
                    description: The workload's kind, such as `Deployment`.
                    maxLength: 63
                    minLength: 1
                    type: string
                  name:
                    description: The workload's name.
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - message: name a Deployment or the like, or another controller with its whole apiVersion
                  rule: self.kind in ['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'Job', 'CronJob', 'Rollout', 'ReplicationController'] || (has(self.apiVersion) && self.apiVersion.contains('.'))
              version:
                description: The version of the encoding of `series`.
                format: int64
                type: integer
            required:
            - savedAt
            - targetRef
            - version
            type: object
        required:
        - spec
        title: UsageHistory
        type: object
    served: true
    storage: true
