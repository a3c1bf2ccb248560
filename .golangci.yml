version: "2"

linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - errchkjson
  - errorlint
  - ginkgolinter
  - gocritic
  - godot
  - gosec
  - misspell
  - nilerr
  - nolintlint
  - revive
  - unconvert
  - unparam
  settings:
    depguard:
      rules:
        api-stands-alone:
          files: ["**/api/**"]
          list-mode: strict
          allow: [$gostd, k8s.io/apimachinery, sigs.k8s.io/cluster-api/api]
        # Imports run downwards: cmd, controllers and webhooks, and then the packages of internal in the order of these rules.
        internal-is-below-its-callers:
          files: ["**/internal/**", "!**/controllers/**"]
          deny:
          - {pkg: github.com/cluster-api-ippool/ippool/cmd, desc: internal is below its callers}
          - {pkg: github.com/cluster-api-ippool/ippool/controllers, desc: internal is below its callers}
          - {pkg: github.com/cluster-api-ippool/ippool/webhooks, desc: internal is below its callers}
        only-tests-import-test:
          files: ["**/internal/**", "!$test"]
          deny:
          - {pkg: github.com/cluster-api-ippool/ippool/test, desc: it is for tests}
        webhooks-have-no-reconciler:
          files: ["**/webhooks/**", "**/cmd/kubectl-ippool/**"]
          deny:
          - {pkg: github.com/cluster-api-ippool/ippool/controllers, desc: share it through internal}
        controllers-stand-alone:
          files: ["**/controllers/**"]
          deny:
          - {pkg: github.com/cluster-api-ippool/ippool/webhooks, desc: share it through a package below}
          - {pkg: github.com/cluster-api-ippool/ippool/internal/plugin, desc: share it through a package below}
        below-plugin:
          files: ["**/internal/template/**", "**/internal/pool/**", "**/internal/network/**", "**/internal/provider/**", "**/internal/stored/**", "**/internal/util/**", "!**/model/**"]
          deny:
          - {pkg: github.com/cluster-api-ippool/ippool/internal/plugin, desc: imports run downwards}
        below-template:
          files: ["**/internal/pool/**", "**/internal/network/**", "**/internal/provider/**", "**/internal/stored/**", "**/internal/util/**"]
          deny:
          - {pkg: github.com/cluster-api-ippool/ippool/internal/template, desc: imports run downwards}
        below-pool:
          files: ["**/internal/network/**", "**/internal/provider/**", "**/internal/stored/**", "**/internal/util/**"]
          deny:
          - {pkg: github.com/cluster-api-ippool/ippool/internal/pool, desc: imports run downwards}
        below-network:
          files: ["**/internal/provider/**", "**/internal/stored/**", "**/internal/util/**"]
          deny:
          - {pkg: github.com/cluster-api-ippool/ippool/internal/network, desc: imports run downwards}
        below-provider:
          files: ["**/internal/stored/**", "**/internal/util/**"]
          deny:
          - {pkg: github.com/cluster-api-ippool/ippool/internal/provider, desc: imports run downwards}
        below-stored:
          files: ["**/internal/util/**"]
          deny:
          - {pkg: github.com/cluster-api-ippool/ippool/internal/stored, desc: imports run downwards}
        decisions-are-pure:
          files:
          - "**/internal/**"
          - "!**/controllers/**"
          - "!**/internal/pool/observe/**"
          - "!**/internal/network/reserve/**"
          - "!**/internal/provider/**"
          - "!**/internal/template/lookup/**"
          - "!**/internal/template/slicestore/**"
          - "!**/internal/util/compat/**"
          deny:
          - {pkg: sigs.k8s.io/controller-runtime, desc: decisions have no client}
          - {pkg: k8s.io/client-go, desc: decisions have no client}
        providers-stay-behind-the-seam:
          files: ["$all", "!**/internal/provider/**", "!**/test/**"]
          deny:
          - {pkg: sigs.k8s.io/cluster-api-ipam-provider-in-cluster, desc: only internal/provider knows a provider}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
    # Ginkgo and Gomega are made to be dot-imported.
    - {path: _test\.go, text: dot-imports, linters: [revive]}
    # Tests use seeded randomness, and run and read what the Makefile points them at.
    - {path: ((^|/)test/|_test\.go), text: "G(115|204|304|306|404|70[0-9])", linters: [gosec]}

formatters:
  enable: [gci, gofmt]
  settings:
    gci:
      sections: [standard, default, localmodule]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
