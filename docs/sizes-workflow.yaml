# Opens a pull request with snug's sizes each Monday. Copy it to .github/workflows, and set the four values.
name: Sizes
on:
  schedule:
    - cron: "0 6 * * 1"
  workflow_dispatch:
permissions:
  contents: write
  pull-requests: write
env:
  NAMESPACE: shop
  DIRECTORY: deploy/production
  SNUG_ARCHIVE: ${{ vars.SNUG_ARCHIVE }} # The URL of snug's release archive for Linux.
  BRANCH: snug/sizes
jobs:
  update:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Install snug
        run: curl -fsSL "$SNUG_ARCHIVE" | tar -xz -C "$RUNNER_TEMP" snug
      - name: Edit the sizes
        env:
          # A kubeconfig that may only view the namespace.
          CLUSTER: ${{ secrets.SNUG_KUBECONFIG }}
        run: |
          printenv CLUSTER > "$RUNNER_TEMP/kubeconfig"
          "$RUNNER_TEMP/snug" export --kubeconfig "$RUNNER_TEMP/kubeconfig" -n "$NAMESPACE" --update "$DIRECTORY" > "$RUNNER_TEMP/description.md"
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if git diff --quiet; then exit 0; fi
          git switch --create "$BRANCH"
          git -c user.name=snug -c user.email=snug@users.noreply.github.com commit --all --message "Update the sizes in $NAMESPACE"
          git push --force origin "$BRANCH"
          if [ "$(gh pr list --head "$BRANCH" --json number --jq length)" = 0 ]; then
            gh pr create --head "$BRANCH" --title "Update the sizes in $NAMESPACE" --body-file "$RUNNER_TEMP/description.md"
          else
            gh pr edit "$BRANCH" --body-file "$RUNNER_TEMP/description.md"
          fi
