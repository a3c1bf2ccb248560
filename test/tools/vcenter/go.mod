module github.com/cluster-api-ippool/ippool/test/tools/vcenter

go 1.26.6

require github.com/vmware/govmomi v0.53.0

require (
	github.com/davecgh/go-spew v1.1.2-0.20180830191138-d8f796af33cc // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/pmezard/go-difflib v1.0.1-0.20181226105442-5d4384ee4fb2 // indirect
)
