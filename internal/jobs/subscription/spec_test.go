package subscription

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
)

func TestMessageOptions(t *testing.T) {
	request := func(format, options string) types.SubscriptionRequest {
		return types.SubscriptionRequest{Source: types.SubscriptionSource{URL: "mysql://app@db1"}, Format: format, Options: json.RawMessage(options)}
	}
	job, err := jobOf("orders", request("", `{"time_zone": "+08:00"}`))
	require.NoError(t, err)
	require.Equal(t, "+08:00", job.Targets[0].TimeZone)
	job, err = jobOf("orders", request("maxwell", `{"output_ddl": true}`))
	require.NoError(t, err)
	require.True(t, job.Targets[0].OutputDDL)
	for options, refusal := range map[string]string{
		`{"url": "file:///etc/x"}`: `"url" is unknown`, `[]`: "want an object", `{"time_zone": "Mars"}`: "want a time zone", `{"output_ddl": true}`: "for format: maxwell",
	} {
		_, err := jobOf("orders", request("", options))
		require.ErrorContains(t, err, refusal)
	}
}
