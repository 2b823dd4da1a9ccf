apiVersion: evpa.cloudpilot.ai/v1
kind: AutoscalingPolicy
metadata: {name: shop}
spec:
  priority: 5
  targetRefs: [{apiVersion: apps/v1, kind: Deployment}]
  updateSchedule: [{name: always, mode: inplace}]
