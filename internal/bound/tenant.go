package bound

import "context"

// Tenant is whom work is done for.
type Tenant struct {
	// Namespace is that of the object that asks for the work.
	Namespace string
	// Cluster tells the other clusters that the namespace's releases live in apart. It is empty for the process's own.
	Cluster string
}

type tenantKey struct{}

// WithTenant returns a context whose work counts as the tenant's.
func WithTenant(ctx context.Context, tenant Tenant) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

// TenantOf returns the context's tenant, or the zero one.
func TenantOf(ctx context.Context) Tenant {
	tenant, _ := ctx.Value(tenantKey{}).(Tenant)
	return tenant
}
