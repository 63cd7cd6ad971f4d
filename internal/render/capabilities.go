package render

import (
	"helm.sh/helm/v4/pkg/chart/common"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

// helmVersion is the release of Helm that is linked in. As a library Helm knows only its minor version, and charts
// compare against the full one.
const helmVersion = "v4.3.2"

func capabilitiesFor(request Request) (*common.Capabilities, error) {
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.HelmVersion.Version = helmVersion
	capabilities.HelmVersion.GitTreeState = "clean"
	if request.APIVersions != nil {
		capabilities.APIVersions = request.APIVersions
	}
	if request.KubeVersion != "" {
		parsed, err := common.ParseKubeVersion(request.KubeVersion)
		if err != nil {
			return nil, errorf("the Kubernetes version %q is not valid: %v", request.KubeVersion, err)
		}
		// Against a cluster Helm keeps a vendor's suffix, which ParseKubeVersion would hide from String.
		capabilities.KubeVersion = common.KubeVersion{Version: parsed.Version, Major: parsed.Major, Minor: parsed.Minor}
	}
	return capabilities, nil
}

func checkKubeVersion(chart *chartv2.Chart, capabilities *common.Capabilities) error {
	wanted := chart.Metadata.KubeVersion
	if wanted != "" && !chartutil.IsCompatibleRange(wanted, capabilities.KubeVersion.String()) {
		return errorf("chart requires kubeVersion: %s which is incompatible with Kubernetes %s", wanted, capabilities.KubeVersion.Version)
	}
	return nil
}
