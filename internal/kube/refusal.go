package kube

// withoutValues is where an API server's error enters the process.
func withoutValues(err error) error { return err }
