package intent

// State names where a release is in its life. docs/architecture.md has the diagram.
type State string

// The states that the records alone decide.
const (
	// StateAbsent: nothing is installed.
	StateAbsent State = "Absent"
	// StateRunning: an install, upgrade or rollback of Windvane's is under way.
	StateRunning State = "Running"
	// StateInterrupted: such an operation was stopped without having failed, and can be resumed.
	StateInterrupted State = "Interrupted"
	// StateFailed: such an operation has failed, and can be retried.
	StateFailed State = "Failed"
	// StateHookUnknown: one of its hooks vanished with no outcome. Only a person can let it go on.
	StateHookUnknown State = "HookUnknown"
	// StateAbandoned: the highest revision is not deployed, and cannot be resumed.
	StateAbandoned State = "Abandoned"
	// StateDeployed: the highest revision is deployed.
	StateDeployed State = "Deployed"
	// StateRolledBack: the highest revision is Windvane's rollback of a failed one.
	StateRolledBack State = "RolledBack"
	// StateUninstalling: an uninstall of Windvane's is under way, or has failed.
	StateUninstalling State = "Uninstalling"
	// StateForeignOperation: another tool or process has an operation open, be it alive or dead.
	StateForeignOperation State = "ForeignOperation"
)

// The states that also depend on who wants what.
const (
	// StateNewerFormat: a later Windvane has written a record.
	StateNewerFormat State = "NewerFormat"
	// StateSuspended: the owner has asked for the release to be left alone.
	StateSuspended State = "Suspended"
	// StateOwnedByAnother: another object has the release, or nobody has and adopting it is not allowed.
	StateOwnedByAnother State = "OwnedByAnother"
	// StatePlanned: a new revision is called for and has not been recorded, as when an input is missing, preflight refuses it, or it waits at the gate.
	StatePlanned State = "Planned"
	// StateGone: the deletion has ended.
	StateGone State = "Gone"
)
