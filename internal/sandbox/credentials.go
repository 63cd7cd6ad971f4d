package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const (
	loopback        = "127.0.0.1"
	certificateFile = "tls.crt"
	keyFile         = "tls.key"
	signingKeyFile  = "service-accounts.key"
	tokenFile       = "tokens.csv"
	tokenLifetime   = 24 * time.Hour
)

// writeCredentials makes the API server's keys and the administrator's token, client and kubeconfig.
func (s *Sandbox) writeCredentials(address string, port int) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(address, []net.IP{net.ParseIP(apiServiceAddress)}, nil)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	config := &rest.Config{
		Host:            "https://" + net.JoinHostPort(address, strconv.Itoa(port)),
		BearerToken:     rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAData: certificate},
	}
	return errors.Join(
		s.WriteFile(certificateFile, certificate),
		s.WriteFile(keyFile, key),
		s.WriteFile(signingKeyFile, signingKey),
		s.WriteFile(tokenFile, []byte(config.BearerToken+",admin,admin,system:masters\n")),
		s.connect(config),
	)
}

// attach takes the administrator from the current context of a kubeconfig.
func (s *Sandbox) attach(kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", kubeconfig, err)
	}
	if config.BearerToken == "" && len(config.CertData) == 0 {
		return fmt.Errorf("the user in %s needs a token or a client certificate", kubeconfig)
	}
	return s.connect(config)
}

// connect makes the administrator's client and kubeconfig.
func (s *Sandbox) connect(config *rest.Config) (err error) {
	config.QPS, config.DisableCompression, config.WarningHandler = -1, true, rest.NoWarnings{}
	s.config = config
	protobuf := s.Config()
	protobuf.ContentType = runtime.ContentTypeProtobuf
	if s.Client, err = kubernetes.NewForConfig(protobuf); err != nil {
		return err
	}
	return WriteKubeconfig(s.Kubeconfig, config, metav1.NamespaceDefault)
}

// WriteFile saves a file in Dir.
func (s *Sandbox) WriteFile(name string, content []byte) error {
	return os.WriteFile(filepath.Join(s.Dir, name), content, 0o600)
}

// ServiceAccountConfig returns a client configuration with a token of an existing ServiceAccount.
func (s *Sandbox) ServiceAccountConfig(ctx context.Context, namespace, name string) (*rest.Config, error) {
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
	}
	reply, err := s.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("getting a token for ServiceAccount %s/%s: %w", namespace, name, err)
	}
	config := rest.AnonymousClientConfig(s.config)
	config.BearerToken = reply.Status.Token
	return config, nil
}

// WriteKubeconfig saves the server, credentials and impersonated user of config, with a default namespace.
func WriteKubeconfig(path string, config *rest.Config, namespace string) error {
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData, TLSServerName: config.ServerName}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			Token:                 config.BearerToken,
			ClientCertificateData: config.CertData,
			ClientKeyData:         config.KeyData,
			Impersonate:           config.Impersonate.UserName,
			ImpersonateGroups:     config.Impersonate.Groups,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		CurrentContext: name,
	}, path)
}
