package jobfile_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/jobfile"
)

func parseTarget(target string) (*jobfile.Job, error) {
	return jobfile.Parse([]byte("name: j\n"+source+"target: "+target), "/jobs", os.LookupEnv)
}

func TestMessageOptionsOutlastASubmit(t *testing.T) {
	job, err := parseTarget("{url: 'kafka://k', format: debezium, exactly_once: yes, decimal.handling.mode: Double, tombstones.on.delete: false}")
	require.NoError(t, err)
	require.Equal(t, "kafka", job.StoreURL().Scheme)
	job.StateFile, job.RejectFile = "", "" // as for a cluster
	text, err := job.Encode()
	require.NoError(t, err)
	submitted, err := jobfile.ParseSubmitted(text, "j", "")
	require.NoError(t, err)
	options := submitted.Targets[0].TargetOptions
	require.Equal(t, job.Targets[0].TargetOptions, options)
	require.True(t, options.ExactlyOnce && options.DecimalHandling == "double" && !*options.Tombstones && options.SchemaChanges == nil, "%+v", options)
}

func TestMessageOptionsThatDoNotFitAreRefused(t *testing.T) {
	for target, want := range map[string]string{
		"{url: 'stdout:', output_ddl: true}":                                            "this key is for format: maxwell",
		"{url: 'stdout:', time_zone: Mars}":                                             "want a time zone",
		"{url: 'stdout:', truncate: deletes}":                                           "say message or skip",
		"{url: 'stdout:', exactly_once: true}":                                          "this key is for Kafka",
		"{url: 'mysql://a@db2', truncate: skip}":                                        "a target that takes messages",
		"{url: 'stdout:', format: debezium, decimal_handling_mode: string}":             "did you mean decimal.handling.mode",
		"{url: 'stdout:', format: debezium, skipped.operations: r}":                     "want none",
		"{url: 'stdout:', format: debezium, skipped.operations: d, truncate: skip}":     "give one of the two",
		"{shards: ['kafka://k/a', 'kafka://k/b'], exactly_once: true}":                  "no other target or shard",
		"{url: 'kafka://k', exactly_once: true}\ncheckpoint: 'mysql://app:hunter2@db2'": "no checkpoint",
	} {
		_, err := parseTarget(target)
		require.ErrorContains(t, err, want, target)
	}
}
