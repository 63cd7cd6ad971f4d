package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

// releasesOfDeadCluster is more than the controller has workers.
const releasesOfDeadCluster = 20

// addClusters gives the control plane a loopback address and a namespace for each of t.clusters, and a kubeconfig that
// names them. One more accepts connections and never answers, and has Releases that are not counted.
func (o operator) addClusters(ctx context.Context, t *trial) error {
	if t.clusters == 0 {
		return nil
	}
	server, err := url.Parse(t.config.Host)
	if err != nil {
		return err
	}
	for i := range t.clusters + 1 {
		upstream := server.Host
		if i == t.clusters {
			upstream = ""
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("127.1.%d.%d:0", i/250, i%250+1))
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { listener.Close() })
		go forward(ctx, listener, upstream)
		config := rest.CopyConfig(t.config)
		config.Host, config.ServerName = "https://"+listener.Addr().String(), server.Hostname()
		if err := t.saveKubeconfig(ctx, clusterName(i), config); err != nil {
			return err
		}
	}
	return forEach(ctx, releasesOfDeadCluster, func(ctx context.Context, name string) error {
		return o.kind.apply(ctx, t.admin, "dead-"+name, "", "spec", inCluster(o.spec(t.workload, install), t.clusters))
	})
}

func clusterName(i int) string { return fmt.Sprint("cluster-", i) }

// inCluster adds to a Release's spec.
func inCluster(spec string, i int) string {
	return fmt.Sprintf("{kubeConfig: {secretRef: {name: %[1]s}}, targetNamespace: %[1]s, createNamespace: true, %s", clusterName(i), spec[1:])
}

// placed returns a release's spec, with its cluster if there are any.
func (t *trial) placed(name, spec string) string {
	if t.clusters == 0 {
		return spec
	}
	i, _ := strconv.Atoi(strings.TrimPrefix(name, "bench"))
	return inCluster(spec, i%t.clusters)
}

func (t *trial) saveKubeconfig(ctx context.Context, name string, config *rest.Config) error {
	path := filepath.Join(t.Dir, name+".kubeconfig")
	if err := sandbox.WriteKubeconfig(path, config, namespace); err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err == nil {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"value": text}}
		_, err = t.Client.CoreV1().Secrets(namespace).Create(ctx, secret, metav1.CreateOptions{})
	}
	return err
}

// forward joins each connection to upstream. With none, it leaves them unanswered.
func forward(ctx context.Context, listener net.Listener, upstream string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		context.AfterFunc(ctx, func() { client.Close() })
		if upstream == "" {
			continue
		}
		server, err := new(net.Dialer).DialContext(ctx, "tcp", upstream)
		if err != nil {
			client.Close()
			continue
		}
		for from, to := range map[net.Conn]net.Conn{client: server, server: client} {
			go func() {
				_, _ = io.Copy(to, from) // either side's end closes the other
				to.Close()
			}()
		}
	}
}
