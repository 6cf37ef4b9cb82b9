# Replays every kept run on every push. Copy this to .github/workflows/.
name: Replay
on: [push, pull_request]
permissions:
  contents: read
jobs:
  replay:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version: "1.26"
          cache: false
      - name: Install agentbox
        # In the place of latest, name the version that you recorded with.
        run: CGO_ENABLED=0 go install github.com/agentbox/agentbox/cmd/...@latest
      - name: Allow user namespaces
        # Ubuntu keeps them for programs with an AppArmor profile. This machine ends with the job.
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      # Build your application here.
      - name: Test
        run: agentbox test tests --out replays --junit replays/junit.xml
      - name: Keep report.html, which shows what differs
        if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: replays
          path: replays
