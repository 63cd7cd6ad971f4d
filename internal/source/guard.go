package source

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
)

// checkAddress refuses the addresses at which a node's own credentials are served. Private and loopback addresses
// are allowed: that is where in-cluster repositories live.
func checkAddress(address netip.Addr) error {
	address = address.WithZone("").Unmap()
	if nat64 := netip.MustParsePrefix("64:ff9b::/96"); nat64.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	metadata := []string{
		"fd00:ec2::254", "fd00:ec2::23", // AWS instance metadata and EKS Pod identity
		"fd20:ce::254",    // Google Cloud
		"168.63.129.16",   // Azure
		"100.100.100.200", // Alibaba Cloud
		"192.0.0.192",     // Oracle Cloud
	}
	if address.IsLinkLocalUnicast() || address.IsMulticast() || address.IsUnspecified() ||
		slices.Contains(metadata, address.String()) {
		return permanentf("%s is a link-local, metadata or unroutable address, which is never dialled", address)
	}
	return nil
}

// GuardDial suits net.Dialer.Control. It sees the address that is really dialled, after DNS and after any redirect.
func GuardDial(_, address string, _ syscall.RawConn) error {
	dialled, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return checkAddress(dialled.Addr())
}

// checkURL refuses what can be seen without dialling. Behind a proxy that is all that can be seen.
func checkURL(u *url.URL) error {
	if u.Scheme != "http" && u.Scheme != "https" {
		return permanentf("the URL scheme %q is not supported: use https, http or oci", u.Scheme)
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if host == "" {
		return permanentf("the URL has no host")
	}
	if host == "metadata.google.internal" {
		return permanentf("%s is a metadata server, from which charts are never read", host)
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return checkAddress(address)
	}
	return nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}
