package health

import (
	"strings"
	"time"

	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"github.com/windvane-dev/windvane/internal/bound"
)

// bytesPerUnit is how much text costs as much as one value.
const bytesPerUnit = 16

var errOverAllowance = interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: "the expression is past its cost limit"}

type allowance struct {
	cost int
	time time.Duration
}

// meter charges one evaluation for each call before it is made. CEL's own limit is checked after a call, which may
// by then have taken gigabytes, and without declared types it counts any call as one.
type meter struct {
	expression *parsedExpression
	left       int
	deadline   time.Time
}

// charge stops the evaluation in the way that CEL's interpreter provides for.
func (m *meter) charge(cost int) {
	m.left -= cost
	if m.left < 0 {
		panic(errOverAllowance)
	}
}

func (m *meter) checkTime() {
	if time.Now().After(m.deadline) {
		panic(errOverAllowance)
	}
}

// attach puts the meter on the calls and loops of a program.
func (m *meter) attach(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	if cost, isLoop := m.expression.loops[node.ID()]; isLoop {
		return meteredLoop{node, m, cost}, nil
	}
	call, isCall := node.(interpreter.InterpretableCall)
	if !isCall || len(call.Args()) == 0 || m.expression.bindings[call.Function()] == nil {
		return node, nil
	}
	name := call.Function()
	return interpreter.NewCall(call.ID(), name, call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		m.checkTime()
		m.chargeCall(name, args)
		switch name {
		case operators.Equals:
			return types.Equal(args[0], args[1])
		case operators.NotEquals:
			return types.Bool(types.Equal(args[0], args[1]) != types.True)
		case overloads.Matches:
			return m.matches(args)
		}
		return invoke(m.expression.bindings[name], args)
	}), nil
}

// invoke calls a function as CEL's interpreter does.
func invoke(function *functions.Overload, args []ref.Val) ref.Val {
	fits := function.OperandTrait == 0 || args[0].Type().HasTrait(function.OperandTrait)
	switch {
	case fits && len(args) == 1 && function.Unary != nil:
		return function.Unary(args[0])
	case fits && len(args) == 2 && function.Binary != nil:
		return function.Binary(args[0], args[1])
	case fits && function.Function != nil:
		return function.Function(args...)
	}
	return types.NewErr("no such overload: %s", function.Operator)
}

// meteredLoop is the condition of a loop, which is asked before each round.
type meteredLoop struct {
	interpreter.InterpretableV2
	meter *meter
	cost  int
}

func (l meteredLoop) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	l.meter.checkTime()
	l.meter.charge(l.cost)
	return l.InterpretableV2.Exec(frame)
}

func (l meteredLoop) Eval(activation interpreter.Activation) ref.Val {
	return l.Exec(interpreter.AsFrame(activation))
}

// chargeCall charges for all of the arguments, and more for a function whose work or result can outgrow them.
func (m *meter) chargeCall(name string, args []ref.Val) {
	weights := make([]int, max(len(args), 3))
	for i, arg := range args {
		if !isPassedOver(name, i, arg) {
			weights[i] = m.weigh(arg)
		}
	}
	switch name {
	case "replace":
		m.charge(strings.Count(textAt(args, 0), textAt(args, 1)) * len(textAt(args, 2)) / bytesPerUnit)
	case "split":
		m.charge(strings.Count(textAt(args, 0), textAt(args, 1)))
	case "join":
		if list, ok := args[0].(traits.Lister); ok {
			m.charge(int(list.Size().(types.Int)) * len(textAt(args, 1)) / bytesPerUnit) // a list's size is an Int
		}
	case "format":
		const longestNumber = 512
		m.charge(strings.Count(textAt(args, 0), "%") * longestNumber / bytesPerUnit)
	case "indexOf", "lastIndexOf", overloads.Contains, "sets.contains", "sets.equivalent", "sets.intersects":
		m.charge(weights[0] * weights[1])
	}
}

// isPassedOver reports whether a function takes an argument without going through what it holds.
func isPassedOver(function string, position int, arg ref.Val) bool {
	switch arg.(type) {
	case traits.MutableLister: // what a loop has gathered so far
		return function == operators.Add && position == 0
	case traits.Mapper:
		return function == overloads.Size || (function == operators.In && position == 1)
	case traits.Lister:
		return function == overloads.Size
	}
	return false
}

// weigh charges as it goes: a list can hold another many times over, and so be far larger than what built it.
func (m *meter) weigh(value ref.Val) (cost int) {
	before := m.left
	m.charge(1)
	switch value := value.(type) {
	case types.String:
		m.charge(len(value) / bytesPerUnit)
	case types.Bytes:
		m.charge(len(value) / bytesPerUnit)
	case *types.Optional:
		if value.HasValue() {
			m.weigh(value.GetValue())
		}
	case traits.Iterable:
		fields, isMap := value.(traits.Mapper)
		for items := value.Iterator(); items.HasNext() == types.True; {
			item := items.Next()
			m.weigh(item)
			if isMap {
				m.weigh(fields.Get(item))
			}
		}
	}
	return before - m.left
}

func textAt(args []ref.Val, position int) string {
	if position >= len(args) {
		return ""
	}
	text, _ := args[position].(types.String)
	return string(text)
}

func (m *meter) matches(args []ref.Val) ref.Val {
	if len(args) != 2 || args[0].Type() != types.StringType || args[1].Type() != types.StringType {
		return types.NewErr("no such overload: %s", overloads.Matches)
	}
	text, expression := textAt(args, 0), textAt(args, 1)
	m.charge(len(expression))
	pattern, err := bound.CompilePattern(expression)
	if err != nil {
		return types.WrapErr(err)
	}
	m.charge(pattern.Steps * (1 + len(text)/bytesPerUnit))
	return types.Bool(pattern.MatchString(text))
}
