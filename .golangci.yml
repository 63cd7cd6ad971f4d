version: "2"

run:
  tests: true
  build-tags: [e2e]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/windvane-dev/windvane]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - dupl
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - forbidigo
    - funlen
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocognit
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - paralleltest
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  exclusions:
    presets: [std-error-handling]
    rules:
      # Tables of cases are long and alike.
      - {path: _test\.go, linters: [dupl, funlen]}
      # Only the rules are kept from the clock.
      - {path-except: ^internal/engine/rules/, linters: [forbidigo]}
      # Scenarios mostly wait, so they must run side by side. Elsewhere that is a choice.
      - {path-except: ^test/, linters: [paralleltest]}

  settings:
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|Sleep|After)$', msg: the rules are told the time}
    funlen:
      lines: 60
      statements: 40
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point down the table in docs/architecture.md.
    depguard:
      rules:
        product:
          list-mode: lax
          files:
            - "**/cmd/**"
            - "**/api/**"
            - "**/operator/**"
            - "**/internal/**"
            - "!**/internal/sandbox/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/sandbox, desc: only for tests and tools}
            - {pkg: github.com/windvane-dev/windvane/test, desc: only for tests and tools}
            - {pkg: github.com/windvane-dev/windvane/bench, desc: only for tests and tools}
            - {pkg: github.com/windvane-dev/windvane/hack, desc: only for tests and tools}
        helm-actions:
          list-mode: lax
          files:
            - "**/cmd/**"
            - "**/operator/**"
            - "**/internal/**"
            - "!**/internal/sandbox/**"
            - "!**/internal/cli/dropin/**"
            - "!$test"
          deny:
            - {pkg: helm.sh/helm/v4/pkg/action, desc: the engine runs operations itself}
            - {pkg: helm.sh/helm/v4/pkg/cmd, desc: the controller's binary stays small}
        api:
          list-mode: lax
          files:
            - "**/api/v1alpha1/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/operator, desc: the types stand alone}
            - {pkg: github.com/windvane-dev/windvane/internal, desc: the types stand alone}
        operator:
          list-mode: lax
          files:
            - "**/operator/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/cli, desc: imports point down}
        frontend:
          list-mode: lax
          files:
            - "**/internal/frontend/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/operator, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/cli, desc: imports point down}
        controller:
          list-mode: lax
          files:
            - "**/internal/controller/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/api, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/operator, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/cli, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/frontend, desc: imports point down}
        engine:
          list-mode: lax
          files:
            - "**/internal/engine/**"
            - "**/internal/doctor/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/api, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/operator, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/cli, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/frontend, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/controller, desc: imports point down}
        engine-intent:
          list-mode: lax
          files:
            - "**/internal/engine/intent/**"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/engine, desc: imports point down}
        engine-rules:
          list-mode: lax
          files:
            - "**/internal/engine/rules/**"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/engine, desc: imports point down}
            - {pkg: context, desc: the rules do no I/O}
          allow:
            - github.com/windvane-dev/windvane/internal/engine/intent
        engine-scope:
          list-mode: lax
          files:
            - "**/internal/engine/scope/**"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/engine, desc: imports point down}
          allow:
            - github.com/windvane-dev/windvane/internal/engine/intent
            - github.com/windvane-dev/windvane/internal/engine/rules
        engine-ledger:
          list-mode: lax
          files:
            - "**/internal/engine/ledger/**"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/engine, desc: imports point down}
          allow:
            - github.com/windvane-dev/windvane/internal/engine/intent
            - github.com/windvane-dev/windvane/internal/engine/rules
            - github.com/windvane-dev/windvane/internal/engine/scope
        engine-mask:
          list-mode: lax
          files:
            - "**/internal/engine/mask/**"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/engine, desc: imports point down}
          allow:
            - github.com/windvane-dev/windvane/internal/engine/intent
            - github.com/windvane-dev/windvane/internal/engine/rules
            - github.com/windvane-dev/windvane/internal/engine/scope
            - github.com/windvane-dev/windvane/internal/engine/ledger
        engine-claim:
          list-mode: lax
          files:
            - "**/internal/engine/claim/**"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/engine, desc: imports point down}
          allow:
            - github.com/windvane-dev/windvane/internal/engine/intent
            - github.com/windvane-dev/windvane/internal/engine/rules
            - github.com/windvane-dev/windvane/internal/engine/scope
            - github.com/windvane-dev/windvane/internal/engine/ledger
            - github.com/windvane-dev/windvane/internal/engine/mask
        engine-plan:
          list-mode: lax
          files:
            - "**/internal/engine/plan/**"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/engine, desc: imports point down}
          allow:
            - github.com/windvane-dev/windvane/internal/engine/intent
            - github.com/windvane-dev/windvane/internal/engine/rules
            - github.com/windvane-dev/windvane/internal/engine/scope
            - github.com/windvane-dev/windvane/internal/engine/ledger
            - github.com/windvane-dev/windvane/internal/engine/mask
            - github.com/windvane-dev/windvane/internal/engine/claim
        engine-drift:
          list-mode: lax
          files:
            - "**/internal/engine/drift/**"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/engine, desc: imports point down}
          allow:
            - github.com/windvane-dev/windvane/internal/engine/intent
            - github.com/windvane-dev/windvane/internal/engine/rules
            - github.com/windvane-dev/windvane/internal/engine/scope
            - github.com/windvane-dev/windvane/internal/engine/ledger
            - github.com/windvane-dev/windvane/internal/engine/mask
            - github.com/windvane-dev/windvane/internal/engine/claim
            - github.com/windvane-dev/windvane/internal/engine/plan
        engine-execute:
          list-mode: lax
          files:
            - "**/internal/engine/execute/**"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/engine, desc: imports point down}
          allow:
            - github.com/windvane-dev/windvane/internal/engine/intent
            - github.com/windvane-dev/windvane/internal/engine/rules
            - github.com/windvane-dev/windvane/internal/engine/scope
            - github.com/windvane-dev/windvane/internal/engine/ledger
            - github.com/windvane-dev/windvane/internal/engine/mask
            - github.com/windvane-dev/windvane/internal/engine/claim
            - github.com/windvane-dev/windvane/internal/engine/plan
            - github.com/windvane-dev/windvane/internal/engine/drift
        mechanisms:
          list-mode: lax
          files:
            - "**/internal/source/**"
            - "**/internal/render/**"
            - "**/internal/record/**"
            - "**/internal/apply/**"
            - "**/internal/hook/**"
            - "**/internal/health/**"
            - "**/internal/redact/**"
            - "**/internal/bound/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/api, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/operator, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/cli, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/frontend, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/controller, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/engine, desc: imports point down}
        apply:
          list-mode: lax
          files:
            - "**/internal/apply/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/hook, desc: imports point down}
        health:
          list-mode: lax
          files:
            - "**/internal/health/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/hook, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/apply, desc: imports point down}
        record:
          list-mode: lax
          files:
            - "**/internal/record/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/hook, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/apply, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/health, desc: imports point down}
        render:
          list-mode: lax
          files:
            - "**/internal/render/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/hook, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/apply, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/health, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/record, desc: imports point down}
        source:
          list-mode: lax
          files:
            - "**/internal/source/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/hook, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/apply, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/health, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/record, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/render, desc: imports point down}
        redact:
          list-mode: lax
          files:
            - "**/internal/redact/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/internal/hook, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/apply, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/health, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/record, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/render, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal/source, desc: imports point down}
        kube:
          list-mode: lax
          files:
            - "**/internal/kube/**"
            - "!$test"
          deny:
            - {pkg: github.com/windvane-dev/windvane/api, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/operator, desc: imports point down}
            - {pkg: github.com/windvane-dev/windvane/internal, desc: imports point down}
          allow:
            - github.com/windvane-dev/windvane/internal/kube
            - github.com/windvane-dev/windvane/internal/bound
