tests:
  - inputPath: testdata/new.yaml
    healthStatus: {status: Progressing, message: "Waiting for a verdict"}
  - inputPath: testdata/healthy.yaml
    healthStatus: {status: Healthy, message: "Healthy: Nothing is wrong."}
  - inputPath: testdata/spec-changed.yaml
    healthStatus: {status: Progressing, message: "Waiting for a verdict"}
  - inputPath: testdata/awaiting-rollout.yaml
    healthStatus: {status: Progressing, message: "AwaitingRollout: 1.14.1 is not running yet."}
  - inputPath: testdata/broken.yaml
    healthStatus: {status: Degraded, message: "VpcEndpointMissing: STS cannot be reached."}
  - inputPath: testdata/suspended.yaml
    healthStatus: {status: Suspended, message: "Checks are suspended"}
