package health

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	celast "github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/ext"

	"github.com/windvane-dev/windvane/internal/bound"
)

// MaxExpressionBytes is the limit on one CEL expression, and MaxExpressionsBytes that on all of an object's.
const (
	MaxExpressionBytes  = 16 << 10
	MaxExpressionsBytes = 64 << 10
)

// An expression is first given little. One that needs more starts again with the full
// allowance, which only one has at a time, so those that are honest never wait.
var (
	smallAllowance = allowance{cost: 10_000, time: 250 * time.Millisecond}
	// fullAllowance costs what the API server grants one validation rule. Its time is for work that no cost foresees.
	fullAllowance = allowance{cost: 1_000_000, time: 5 * time.Second}
	costlyTurn    sync.Mutex
)

// Holds evaluates a CEL expression that gives a bool.
func Holds(expression string, variables map[string]any) (bool, error) {
	parsed, err := parse(expression)
	if err != nil {
		return false, err
	}
	holds, err := parsed.evaluate(variables, smallAllowance)
	if errors.Is(err, errOverAllowance) {
		costlyTurn.Lock()
		defer costlyTurn.Unlock()
		return parsed.evaluate(variables, fullAllowance)
	}
	return holds, err
}

// CheckExpressions refuses an object's expressions if they are too long together. It parses none.
func CheckExpressions(expressions []string) error {
	total := 0
	for _, expression := range expressions {
		total += len(expression)
	}
	if total > MaxExpressionsBytes {
		return fmt.Errorf("the CEL expressions are together longer than the limit of %d KiB", MaxExpressionsBytes>>10)
	}
	return nil
}

// language is CEL as rules may use it.
type language struct {
	env *cel.Env
	// bindings holds, by name, the functions that are called only with good arguments.
	bindings map[string]*functions.Overload
}

// loadLanguage runs on first use: most processes never see a rule.
var loadLanguage = sync.OnceValues(func() (*language, error) {
	env, err := cel.NewEnv(cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true), ext.Strings(), ext.Sets(), ext.Encoders())
	if err != nil {
		return nil, err
	}
	l := &language{env, map[string]*functions.Overload{}}
	for name, function := range env.Functions() {
		overloads, err := function.Bindings()
		if err != nil {
			return nil, err
		}
		for _, overload := range overloads {
			if overload.Operator == name && !overload.NonStrict {
				l.bindings[name] = overload
			}
		}
	}
	return l, nil
})

// parsedExpression is not type-checked, since the fields of an object are not declared.
type parsedExpression struct {
	*language
	text string
	tree *cel.Ast
	// loops holds the cost of each round of a loop, by the ID of its condition.
	loops map[int64]int
}

var parsedExpressions = func() *bound.Memo[*parsedExpression] {
	const cacheBytes, bytesPerByte = 16 << 20, 100
	return bound.NewMemo(cacheBytes, parseAnew, func(text []byte, _ *parsedExpression) int { return len(text) * bytesPerByte })
}()

func parse(expression string) (*parsedExpression, error) {
	return parsedExpressions.Parse([]byte(expression))
}

func parseAnew(text []byte) (*parsedExpression, error) {
	if len(text) > MaxExpressionBytes {
		return nil, fmt.Errorf("the expression %.40q... is longer than the limit of %d KiB", text, MaxExpressionBytes>>10)
	}
	l, err := loadLanguage()
	if err != nil {
		return nil, err
	}
	tree, issues := l.env.Parse(string(text))
	if issues.Err() != nil {
		return nil, fmt.Errorf("the expression %.200q: %.1000s", text, issues.Err().Error())
	}
	parsed := &parsedExpression{l, string(text), tree, map[int64]int{}}
	celast.PostOrderVisit(tree.NativeRep().Expr(), celast.NewExprVisitor(func(node celast.Expr) {
		if node.Kind() == celast.ComprehensionKind {
			loop := node.AsComprehension()
			celast.PostOrderVisit(loop.LoopStep(), celast.NewExprVisitor(func(celast.Expr) { parsed.loops[loop.LoopCondition().ID()]++ }))
		}
	}))
	if _, err := l.env.Program(tree); err != nil {
		return nil, fmt.Errorf("the expression %.200q: %w", text, err)
	}
	return parsed, nil
}

func (p *parsedExpression) evaluate(variables map[string]any, allowed allowance) (bool, error) {
	m := &meter{expression: p, left: allowed.cost, deadline: time.Now().Add(allowed.time)}
	program, err := p.env.Program(p.tree, cel.CustomDecoratorV2(m.attach))
	if err != nil {
		return false, err
	}
	value, _, err := program.Eval(variables)
	if err != nil {
		return false, err
	}
	result, ok := value.(types.Bool)
	if !ok {
		return false, fmt.Errorf("%q gives a %s, not a bool", p.text, value.Type().TypeName())
	}
	return bool(result), nil
}
