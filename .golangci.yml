version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # A failed print has nowhere to be reported, and closing what was only read cannot lose data.
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (*os.File).Close
        - (*os.Root).Close
        - (*github.com/gorilla/websocket.Conn).Close
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      dot-import-whitelist: [magpie/e2e/rig]
  exclusions:
    rules:
      # Scenarios read as prose with the rig's words in scope.
      - path: ^e2e/
        linters: [revive]
        text: dot-imports
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [magpie]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
