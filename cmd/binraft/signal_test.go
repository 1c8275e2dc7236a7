package main

import (
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFirstSignalStopsAndSecondExits(t *testing.T) {
	log := logrus.New()
	log.SetOutput(io.Discard)
	exited := make(chan int, 1)
	ctx, stop := untilSignal(t.Context(), log, func(code int) { exited <- code })
	defer stop()

	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
	<-ctx.Done()
	assert.Empty(t, exited)
	require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGINT))
	assert.Equal(t, 1, <-exited)
}

func TestOneSignalThatArrivesTwiceIsNoSecond(t *testing.T) {
	start := time.Now()
	first := arrival{syscall.SIGTERM, start}
	assert.True(t, arrival{syscall.SIGTERM, start.Add(time.Millisecond)}.repeats(first))
	assert.False(t, arrival{syscall.SIGTERM, start.Add(time.Second)}.repeats(first))
	assert.False(t, arrival{syscall.SIGINT, start}.repeats(first))
}
