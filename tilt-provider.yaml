# For Cluster API's Tiltfile: add this directory to provider_repos, and ipam-ippool to enable_providers.
name: ipam-ippool
config:
  image: ippool-manager
  label: IPPool
  live_reload_deps: [main.go, go.mod, go.sum, api, controllers, internal, webhooks]
