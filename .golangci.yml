version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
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
    depguard:
      rules:
        # The store knows nothing of those who use it.
        store:
          list-mode: lax
          files: ["${config-path}/store/**", "!$test"]
          allow: [magpie/store, magpie/internal/backoff, magpie/internal/charset, magpie/internal/i18n, magpie/internal/lazyregexp]
          deny: [{pkg: magpie/, desc: imports run one way; see docs/internals/architecture.md}]
        # Only main imports the top floor.
        app:
          list-mode: lax
          files: ["!${config-path}/cmd/**", "!${config-path}/internal/app/**", "!$test"]
          deny: [{pkg: magpie/internal/app, desc: imports run one way; see docs/internals/architecture.md}]
        # The leaves know no stage.
        leaves:
          list-mode: lax
          files: &leaves ["${config-path}/internal/{audit,backoff,browser,charset,document,events,i18n,lazyregexp,picture,recent,redact,safefs,sandbox,schema,search,settings,share,supervise,web,workspace,yamlsize,zones}/**", "!$test"]
          allow: [magpie/store$, magpie/internal/]
          deny: [{pkg: magpie/, desc: imports run one way; see docs/internals/architecture.md}]
        # Nor do they know features or people. In the rule above, these longer names would hide its "magpie/".
        leaves-below-features:
          list-mode: lax
          files: *leaves
          deny:
            - {pkg: magpie/internal/access, desc: imports run one way; see docs/internals/architecture.md}
            - {pkg: magpie/internal/feature, desc: imports run one way; see docs/internals/architecture.md}
        # What features attach to knows none of them.
        feature:
          list-mode: lax
          files: ["${config-path}/internal/{feature,access}/**", "!$test"]
          allow: [magpie/store$, magpie/internal/]
          deny: [{pkg: magpie/, desc: imports run one way; see docs/internals/architecture.md}]
        # The loop and its own parts import no feature.
        loop:
          list-mode: lax
          files: ["${config-path}/agent/*.go", "${config-path}/agent/{budget,history,marks,model}/**", "!$test"]
          allow: [magpie/store$, magpie/internal/, magpie/agent/budget, magpie/agent/history, magpie/agent/marks, magpie/agent/model]
          deny: [{pkg: magpie/, desc: imports run one way; see docs/internals/architecture.md}]
        # A platform knows no agent.
        channels:
          list-mode: lax
          files: ["${config-path}/channels/**", "!$test"]
          allow: [magpie/store$, magpie/internal/, magpie/channels]
          deny: [{pkg: magpie/, desc: imports run one way; see docs/internals/architecture.md}]
        # Firing a task is a write to the store.
        scheduler:
          list-mode: lax
          files: ["${config-path}/scheduler/**", "!$test"]
          allow: [magpie/store$, magpie/internal/, magpie/skills/routines]
          deny: [{pkg: magpie/, desc: imports run one way; see docs/internals/architecture.md}]
        # The agent knows no platform, and what lies below the turn does not know the turn.
        agent:
          list-mode: lax
          files: ["${config-path}/agent/**", "!$test"]
          allow: [magpie/store$, magpie/internal/, magpie/agent/]
          deny: [{pkg: magpie/, desc: imports run one way; see docs/internals/architecture.md}]
        # Extensions do not know the loop.
        skills:
          list-mode: lax
          files: ["${config-path}/skills/**", "!$test"]
          allow: [magpie/store$, magpie/internal/, magpie/agent/history, magpie/agent/script]
          deny: [{pkg: magpie/, desc: imports run one way; see docs/internals/architecture.md}]
        # The router imports no feature, no platform and not the loop.
        router:
          list-mode: lax
          files: ["${config-path}/router/**", "!$test"]
          allow: [magpie/store$, magpie/internal/, magpie/channels$, magpie/channels/render]
          deny: [{pkg: magpie/, desc: imports run one way; see docs/internals/architecture.md}]
        # The console imports no feature, and of the channels only its own.
        console:
          list-mode: lax
          files: ["${config-path}/internal/app/console/**", "!$test"]
          allow: [magpie/store$, magpie/internal/, magpie/channels$, magpie/channels/web, magpie/router, magpie/agent/budget]
          deny: [{pkg: magpie/, desc: imports run one way; see docs/internals/architecture.md}]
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
