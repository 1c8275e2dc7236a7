package api

import (
	"context"
	"strings"

	"binraft/api/types"
)

const (
	// readOnlyHeader limits a call with the full token to the rights of the read token. A member sends it
	// when it forwards for a read-only caller, so the leader needs no read token of its own.
	readOnlyHeader = "Binraft-Read-Only"
	withheldError  = "an error that may quote a row; the full token shows it"
	withheldCause  = "a cause that may quote a row; the full token shows it"
)

// isReadOnly tells a caller who may change nothing, and is shown nothing that may quote a row.
func isReadOnly(ctx context.Context) bool { return !types.CallerOf(ctx).Has(types.RoleOperator) }

// withhold returns a reply's data without what may quote rows: a job's error, the causes and refusals of its
// resyncs, a subscription's error and rules, and the error of an instance's applier.
func withhold(data any) any {
	switch data := data.(type) {
	case types.Job:
		data.LastError = withholdError(data.LastError)
		data.Resyncs, data.ResyncAnswers = withholdEach(data.Resyncs), withholdEach(data.ResyncAnswers)
		return data
	case types.JobResync:
		data.Cause = withheldCause
		return data
	case types.ResyncAnswer:
		data.Refusal = withholdError(data.Refusal)
		return data
	case types.Subscription:
		data.Rules, data.LastError = nil, withholdError(data.LastError)
		return data
	case types.Instance:
		data.LastError, data.NotCandidate = withholdApplyError(data.LastError), withholdApplyError(data.NotCandidate)
		return data
	case types.Event:
		data.Message, data.Evidence = withholdApplyError(data.Message), withholdApplyErrors(data.Evidence)
		return data
	case types.Policy:
		data.ReadyReason = withholdApplyError(data.ReadyReason)
		return data
	case types.FailoverStatus:
		data.LastError, data.Warnings = withholdApplyError(data.LastError), withholdApplyErrors(data.Warnings)
		return data
	case types.Channel:
		data.Problems = withholdApplyErrors(data.Problems)
		return data
	case []types.Channel:
		return withholdEach(data)
	case []types.Instance:
		return withholdEach(data)
	case []types.Event:
		return withholdEach(data)
	case []types.Job:
		return withholdEach(data)
	case []types.Subscription:
		return withholdEach(data)
	}
	return data
}

func withholdEach[T any](list []T) []T {
	shown := make([]T, len(list))
	for i, item := range list {
		shown[i] = withhold(item).(T)
	}
	return shown
}

func withholdError(text string) string {
	if text == "" {
		return ""
	}
	return withheldError
}

func withholdApplyError(text string) string {
	if before, _, found := strings.Cut(text, types.ApplierStopped); found {
		return before + types.ApplierStopped + withheldError
	}
	return text
}

func withholdApplyErrors(texts []string) (shown []string) {
	for _, text := range texts {
		shown = append(shown, withholdApplyError(text))
	}
	return shown
}
