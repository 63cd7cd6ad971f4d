package sweep

import (
	"github.com/windvane-dev/windvane/internal/sandbox/node"
)

// story is an operation to interrupt, and what must come of it.
type story struct {
	name      string
	templates []template
	crd       crdUse
	// args are added to each controller's, and notifies gives it a webhook.
	args     []string
	notifies bool
	// given is not interrupted; when is.
	given, when func(*run)

	// statuses holds, for each revision, the statuses that it goes through during when.
	statuses []string
	// starts counts the Pods that start, given included.
	starts map[string]int
	// lost names, sorted, what is deleted, apart from Jobs, records and the owner.
	lost []string
	// uninstalls says that the release is to end up with no deployed record.
	uninstalls bool
	// facts are some of those that the end state must hold; "" says that there is no such fact.
	facts facts
}

const (
	ownCRD       = "CustomResourceDefinition/widgets.NS.sweep.example"
	firstRecord  = "Secret/sh.helm.release.v1.shop.v1"
	secondRecord = "Secret/sh.helm.release.v1.shop.v2"
	firstClaim   = "PersistentVolumeClaim/data-db-0"
	secondClaim  = "PersistentVolumeClaim/data-db-1"
	container    = "Deployment/shop.spec.template.spec.containers.0"

	installed  = "pending-install deployed"
	superseded = "deployed superseded"
	upgraded   = "pending-upgrade deployed"
	removed    = "deployed uninstalling"
)

func stories() []*story {
	return []*story{
		install(), upgrade(), retry(), rollback(), adoption(), uninstall(), overtaken(), podHooked(),
		prune(), takeover(), clientSide(), recreation(), crdUpgrade(), keepData(), keepClaims(), orphan(), namespaced(), giveUp(),
		databaseLeaves(), jobExpires(), approval(), window(), askedRollback(), staged(), notified(),
	}
}

func fullChart() []template { return []template{secret, claim, deployment, hooks} }

func deploys(v values) func(*run) { return func(r *run) { r.deploy(wish{values: v}) } }

func install() *story {
	return &story{
		name: "install", templates: fullChart(), crd: newCRD,
		// The upgrade hooks would show an install that came back as an upgrade.
		when:     deploys(values{Tag: "v1", Pre: "pre-install,pre-upgrade", Post: "post-install,post-upgrade"}),
		statuses: []string{installed},
		starts:   map[string]int{"pre": 1, "post": 1, "shop": 1},
		facts:    facts{ownCRD + ".spec.scope": "Namespaced", "Job/pre.spec.ttlSecondsAfterFinished": "86400", "Job/post.kind": ""},
	}
}

// upgrade has to replace the Job of the install, and rolls out slowly enough for the journal to be checkpointed.
func upgrade() *story {
	return &story{
		name: "upgrade", templates: fullChart(), crd: sharedCRD,
		given: deploys(values{Tag: "v1", Pre: "pre-install"}),
		when: func(r *run) {
			r.Pods.Hold(node.Image("shop:v2"))
			r.apply(wish{values: values{Tag: "v2", Pre: "pre-upgrade", Post: "post-upgrade"}})
			r.awaitFact(secondRecord+".journal.phase", "wait")
			r.Pods.Release(node.Image("shop:v2"))
			r.awaitReady()
		},
		statuses: []string{superseded, upgraded},
		starts:   map[string]int{"pre": 2, "post": 1, "shop": 2},
		facts:    facts{container + ".image": "shop:v2", "Job/pre.spec.ttlSecondsAfterFinished": "86400", "Job/post.kind": ""},
	}
}

func retry() *story {
	return &story{
		name: "retry", templates: fullChart(), crd: sharedCRD,
		given: deploys(values{Tag: "v1"}),
		when: func(r *run) {
			r.failFirst("post")
			r.apply(wish{values: values{Tag: "v2", Pre: "pre-upgrade", Post: "post-upgrade"}})
			r.retryOnceStalled()
			r.awaitReady()
		},
		statuses: []string{superseded, "pending-upgrade failed " + upgraded},
		starts:   map[string]int{"pre": 1, "post": 2, "shop": 2},
		facts:    facts{container + ".image": "shop:v2", "Job/post.kind": ""},
	}
}

func rollback() *story {
	return &story{
		name: "rollback", templates: fullChart(), crd: sharedCRD,
		given: deploys(values{Tag: "v1", Pre: "pre-rollback", Post: "post-rollback"}),
		when: func(r *run) {
			r.failFirst("post")
			r.apply(wish{values: values{Tag: "v2", Post: "post-upgrade"}, rollBack: true})
			r.awaitFact(firstRecord+".metadata.labels.status", "superseded")
			r.awaitOwner("to be stalled", r.owner.stalled)
		},
		statuses: []string{superseded, "pending-upgrade failed", "pending-rollback deployed"},
		starts:   map[string]int{"pre": 1, "post": 2, "shop": 3},
		facts:    facts{container + ".image": "shop:v1", "Job/post.kind": ""},
	}
}

func adoption() *story {
	return &story{
		name: "adoption", templates: fullChart(), crd: sharedCRD,
		given: func(r *run) { r.installWith(r.Helm4, values{Tag: "v1"}) },
		when: func(r *run) {
			r.deploy(wish{values: values{Tag: "v2", Pre: "pre-install,pre-upgrade", Post: "post-upgrade"}, adopt: true})
		},
		statuses: []string{superseded, upgraded},
		starts:   map[string]int{"pre": 1, "post": 1, "shop": 2},
		facts:    facts{container + ".image": "shop:v2", secondRecord + ".metadata.labels.windvane.dev/owner-name": name},
	}
}

func uninstall() *story {
	return &story{
		name: "uninstall", templates: fullChart(), crd: templatedCRD,
		given:    deploys(values{Tag: "v1", Pre: "pre-delete", Post: "post-delete"}),
		when:     (*run).delete,
		statuses: []string{removed}, uninstalls: true,
		starts: map[string]int{"pre": 1, "post": 1, "shop": 1},
		lost:   []string{ownCRD, "Deployment/shop", "PersistentVolumeClaim/shop", "Secret/shop"},
		facts:  facts{firstRecord + ".kind": "", "Job/post.kind": ""},
	}
}

// overtaken corrects the values of a first install that never gets ready. Its pre-install hook carries over.
func overtaken() *story {
	return &story{
		name: "overtaken", templates: []template{secret, deployment, hooks},
		when: func(r *run) {
			r.Pods.Hold(node.Image("shop:v1"))
			r.apply(wish{values: values{Tag: "v1", Pre: "pre-install"}})
			r.awaitFact(firstRecord+".journal.phase", "wait")
			r.AwaitStarts(name, 1)
			r.deploy(wish{values: values{Tag: "v2", Pre: "pre-install"}})
		},
		statuses: []string{"pending-install failed", installed},
		starts:   map[string]int{"pre": 1, "shop": 2},
		facts:    facts{container + ".image": "shop:v2"},
	}
}

// podHooked has a hook that is held back by a scheduling gate, and needs the hook before it.
func podHooked() *story {
	return &story{
		name: "pod-hook", templates: []template{accountHook, podHook},
		when:     deploys(values{}),
		statuses: []string{installed},
		starts:   map[string]int{"seed": 1},
		lost:     []string{"Pod/seed", "ServiceAccount/seed"},
	}
}

func prune() *story {
	return &story{
		name: "prune", templates: []template{secret, claim, config},
		given:    deploys(values{}),
		when:     deploys(values{Slim: true}),
		statuses: []string{superseded, upgraded},
		lost:     []string{"ConfigMap/shop"},
		facts:    facts{"PersistentVolumeClaim/shop.spec.accessModes.0": "ReadWriteOnce", secondRecord + ".journal.kept.0": "PersistentVolumeClaim.v1/NS/shop"},
	}
}

// databaseLeaves has a StatefulSet that would take its claim with it, and a Secret that only it names.
func databaseLeaves() *story {
	return &story{
		name: "database-leaves", templates: []template{database},
		given: func(r *run) {
			r.deploy(wish{})
			r.awaitFact(firstClaim+".metadata.ownerReferences.0.name", "db")
		},
		when:     deploys(values{Slim: true}),
		statuses: []string{superseded, upgraded},
		starts:   map[string]int{"db": 1},
		lost:     []string{"StatefulSet/db"},
		facts:    facts{firstClaim + ".kind": "PersistentVolumeClaim", firstClaim + ".metadata.ownerReferences.0.name": "", "Secret/db.kind": "Secret"},
	}
}

// jobExpires has a Job in the manifest that its TTL removes as soon as it ends.
func jobExpires() *story {
	return &story{
		name: "job-expires", templates: []template{config, expiringJob},
		when: func(r *run) {
			r.deploy(wish{})
			r.awaitFact("Job/seed.kind", "")
		},
		statuses: []string{installed},
		starts:   map[string]int{"seed": 1},
		facts:    facts{"Job/seed.kind": ""},
	}
}

// takeover adds no revision and restarts no Pod. The upgrade after it drops a field that Helm 3 wrote.
func takeover() *story {
	return &story{
		name: "takeover", templates: []template{secret, deployment},
		given: func(r *run) { r.installWith(r.Helm3, values{Tag: "v1"}) },
		when: func(r *run) {
			r.deploy(wish{values: values{Tag: "v1"}, adopt: true})
			r.deploy(wish{values: values{Tag: "v1", Slim: true}, adopt: true})
		},
		statuses: []string{superseded, upgraded},
		starts:   map[string]int{"shop": 2},
		facts:    facts{container + ".env.1.name": "", "Deployment/shop.managers.helm.Apply": "true", "Deployment/shop.managers.helm.Update": ""},
	}
}

func clientSide() *story {
	return &story{
		name: "client-side", templates: []template{deployment},
		given:    deploys(values{Tag: "v1"}),
		when:     deploys(values{Tag: "v2", RepeatEnv: true, Slim: true}),
		statuses: []string{superseded, upgraded},
		starts:   map[string]int{"shop": 2},
		facts:    facts{container + ".env.1.value": "v2", container + ".env.2.name": "", secondRecord + ".journal.clientSide": "true"},
	}
}

func recreation() *story {
	return &story{
		name: "recreation", templates: []template{statefulSet},
		given:    deploys(values{Tag: "v1"}),
		when:     func(r *run) { r.deploy(wish{values: values{Tag: "v2"}, recreate: true}) },
		statuses: []string{superseded, upgraded},
		starts:   map[string]int{"db": 1},
		lost:     []string{"StatefulSet/db"},
		facts:    facts{"StatefulSet/db.spec.serviceName": "db-v2"},
	}
}

func crdUpgrade() *story {
	return &story{
		name: "crd-upgrade", templates: []template{config}, crd: upgradedCRD,
		given:    deploys(values{}),
		when:     func(r *run) { r.deploy(wish{version: secondVersion}) },
		statuses: []string{superseded, upgraded},
		facts:    facts{ownCRD + ".spec.versions.1.name": "v2"},
	}
}

// deletes returns a deletion with an annotation on the owner.
func deletes(annotation, value string) func(*run) {
	return func(r *run) {
		r.annotate(annotation, value)
		r.delete()
	}
}

func deploysTwice(r *run) {
	r.deploy(wish{values: values{Tag: "v1"}})
	r.deploy(wish{values: values{Tag: "v2"}})
}

func keepData() *story {
	return &story{
		name: "keep-data", templates: []template{secret, claim, config},
		given:    deploysTwice,
		when:     deletes("windvane.dev/deletion-policy", "KeepData"),
		statuses: []string{"superseded", removed}, uninstalls: true,
		lost:  []string{"ConfigMap/shop"},
		facts: facts{firstRecord + ".kind": "", secondRecord + ".kind": "", "Secret/shop.metadata.ownerReferences.0.name": ""},
	}
}

// keepClaims has a StatefulSet that would take its claims with it. One is of a Pod that is gone, so Kubernetes never lets go of it.
func keepClaims() *story {
	return &story{
		name: "keep-claims", templates: []template{claimingSet},
		given: func(r *run) {
			r.deploy(wish{})
			r.awaitFact(secondClaim+".metadata.ownerReferences.0.name", "db")
			r.deploy(wish{values: values{Slim: true}})
		},
		when:     deletes("windvane.dev/deletion-policy", "KeepData"),
		statuses: []string{"superseded", removed}, uninstalls: true,
		starts: map[string]int{"db": 2},
		lost:   []string{"StatefulSet/db"},
		facts: facts{
			firstClaim + ".kind": "PersistentVolumeClaim", firstClaim + ".metadata.ownerReferences.0.name": "",
			secondClaim + ".kind": "PersistentVolumeClaim", secondClaim + ".metadata.ownerReferences.0.name": "",
		},
	}
}

func orphan() *story {
	return &story{
		name: "orphan", templates: []template{secret, claim, config},
		given:    deploysTwice,
		when:     deletes("windvane.dev/deletion-policy", "Orphan"),
		statuses: []string{"superseded", "deployed"},
		facts:    facts{secondRecord + ".metadata.labels.windvane.dev/owner-name": "", "ConfigMap/shop.metadata.ownerReferences.0.name": ""},
	}
}

func namespaced() *story {
	return &story{
		name: "own-namespace", templates: []template{ownNamespace, widget},
		when: func(r *run) {
			r.deploy(wish{})
			r.delete()
		},
		statuses: []string{"pending-install " + removed}, uninstalls: true,
		lost:  []string{"Namespace/NS-own", "Widget/shop"},
		facts: facts{firstRecord + ".kind": ""},
	}
}

// giveUp shows that the count of failures outlives the process: the hook runs twice, and no more.
func giveUp() *story {
	return &story{
		name: "give-up", templates: []template{config, hooks},
		given: deploys(values{Tag: "v1", Post: "pre-delete"}),
		when: func(r *run) {
			r.Pods.Finish(node.Named("post"), 1)
			r.annotate("windvane.dev/uninstall-delete-retries", "1")
			r.beginDeletion()
			r.retryOnceStalled()
			r.awaitGone()
		},
		statuses: []string{removed + " failed"}, uninstalls: true,
		starts: map[string]int{"post": 2},
		facts:  facts{"ConfigMap/shop.data.currency": "EUR", firstRecord + ".metadata.labels.windvane.dev/owner-name": ""},
	}
}
