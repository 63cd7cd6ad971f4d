package kube

// The labels that name the HelmRelease which an object stems from. helm-controller stores them in the manifest.
const (
	FluxNameLabel      = "helm.toolkit.fluxcd.io/name"
	FluxNamespaceLabel = "helm.toolkit.fluxcd.io/namespace"
)
