package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"binraft/applier/cutover"
	"binraft/applier/cutover/switcher"
)

// exitUnfinished is the exit code of a cutover that has switched and then failed, as 1 says that the source takes writes.
const exitUnfinished = 3

func jobCutoverCommand(c *cli) *cobra.Command {
	var options cutover.Options
	var thaw bool
	cmd := command("cutover FILE", "Move the writes from a job's source to its target, with one short pause",
		"binraft job cutover orders.yaml --max-pause 5s --switch ./point-app-at-db2.sh", "binraft job cutover orders.yaml --thaw")
	cmd.Long = `Move the writes from a job's source to its target, with one short pause.

It first lists all that is missing on either side. It then checks while writes go on, freezes the
job's tables, waits for the job, rechecks what has changed, and runs --switch. The target gets the
views, routines, triggers and events that it lacks, and the source's tables then refuse writes.
It lists the accounts that the target lacks, and with --accounts creates them.

The exit code is 1 if anything fails or the pause gets too long: the source then takes writes as
before. It is 3 if the application has been switched, and something is left to do.`
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if options.MaxPause <= 0 {
			return fmt.Errorf("--max-pause is %v: give a length of time, such as 10s", options.MaxPause)
		} else if thaw && (cmd.Flags().Changed("switch") || cmd.Flags().Changed("max-pause") || cmd.Flags().Changed("leave-out") || options.AllowSameIDs || options.Accounts) {
			return errors.New("--thaw undoes a cutover, and takes none of --switch, --max-pause, --leave-out, --allow-same-ids and --accounts")
		} else if options.LeaveOutAccounts != nil && !options.Accounts {
			return errors.New("--leave-out-accounts goes with --accounts, without which none is carried")
		}
		job, cleanUp, err := loadWithBinlog(c, cmd, args[0])
		if err != nil {
			return err
		}
		defer cleanUp()
		// Later signals are caught too, so that none cuts a thaw short.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		if thaw {
			if err := cutover.Thaw(ctx, job); err != nil {
				return err
			}
			return output(c, cmd, map[string]bool{"thawed": true}, func(p *page, _ map[string]bool) { p.row("The source takes writes.") })
		}
		options.Log, options.Output = jobLogger(c, cmd.ErrOrStderr()), cmd.ErrOrStderr()
		result, err := cutover.Run(ctx, job, options)
		if blocked, is := errors.AsType[*cutover.BlockedError](err); is {
			return errors.Join(err, output(c, cmd, blocked.Report, showCheck))
		} else if _, is := errors.AsType[*cutover.UnfinishedError](err); is {
			return exitError{errors.Join(err, output(c, cmd, result, showCutover)), exitUnfinished}
		} else if err != nil {
			return err
		}
		return output(c, cmd, result, showCutover)
	}
	flags := cmd.Flags()
	flags.DurationVar(&options.MaxPause, "max-pause", 10*time.Second, "give up if writers would wait longer than this `DURATION`, --switch included")
	flags.StringVar(&options.Switch, "switch", "", "the shell `COMMAND` that points the application at the target")
	flags.StringSliceVar(&options.LeaveOut, "leave-out", nil, "the views, routines, triggers and events that the target may lack, by `NAMES` such as shop.report or shop.*")
	flags.BoolVar(&options.Accounts, "accounts", false, "give the target the accounts that have grants on the job's schemas, with their passwords and those grants")
	flags.StringSliceVar(&options.LeaveOutAccounts, "leave-out-accounts", nil, "the accounts that --accounts is not to carry, by `NAMES` such as report or app@10.%")
	flags.BoolVar(&options.AllowSameIDs, "allow-same-ids", false, "go on though two shards can give out the same AUTO_INCREMENT value")
	flags.BoolVar(&thaw, "thaw", false, "only make the source writable again, after a cutover that was killed or is to be taken back")
	return cmd
}

// jobSwitchCommand is what a cutover runs to supervise its --switch.
func jobSwitchCommand() *cobra.Command {
	cmd := command(switcher.Command, "Supervise the --switch of the cutover that starts this", "binraft job switch")
	cmd.Hidden = true
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return switcher.Supervise(cmd.Context()) }
	return cmd
}

func showCutover(p *page, result *cutover.Result) {
	p.field("Pause", time.Duration(result.PauseSeconds*float64(time.Second)).Round(time.Millisecond))
	p.field("Keys rechecked", result.Rechecked)
	p.field("Created", result.Created)
	p.field("Triggers created", result.Triggers)
	for _, note := range result.LeftOut {
		p.field("Left out", note)
	}
	p.field("Accounts created", result.Accounts.Created)
	p.field("Accounts given grants", result.Accounts.Granted)
	for _, gap := range result.Accounts.Lacking {
		p.field("Account", gap.String())
	}
	for _, note := range result.Accounts.Notes {
		p.field("Accounts", note)
	}
	for _, target := range result.Targets {
		p.field("Target", target.URL)
		p.field("Executed GTID set", target.ExecutedGTIDSet)
	}
	p.warnings(result.Warnings)
	p.field("Result", "cut over; the source's tables refuse writes")
}
