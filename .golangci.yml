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
        decisions-are-pure:
          files:
          - "**/controllers/ippool/plan/**"
          - "**/internal/claimtemplate/**"
          - "**/internal/conditions/**"
          - "**/internal/facts/**"
          - "**/internal/guard/**"
          - "**/internal/metapatch/**"
          - "**/internal/move/**"
          - "**/internal/preflight/**"
          - "**/internal/stored/**"
          - "**/internal/writes/**"
          deny:
          - {pkg: sigs.k8s.io/controller-runtime, desc: decisions have no client}
          - {pkg: k8s.io/client-go, desc: decisions have no client}
        providers-stay-behind-the-seam:
          files: ["$all", "!**/controllers/provider/**", "!**/test/**"]
          deny:
          - {pkg: sigs.k8s.io/cluster-api-ipam-provider-in-cluster, desc: only controllers/provider knows a provider}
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
