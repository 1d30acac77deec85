package main

import (
	"log"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The window opens this long after the first record is completed, to see a steady state.
	rampUp       = 500 * time.Millisecond
	pollInterval = 20 * time.Millisecond
)

type sample map[string]float64

// meter counts the records that a running load completes, and measures one window of it.
type meter struct {
	recordBytes int
	// The window closes early at this many records, if it is not zero.
	limit   int64
	records atomic.Int64
	// The load goes on until this is set.
	done atomic.Bool

	lock   sync.Mutex
	delays []time.Duration
}

func (m *meter) completed(delay time.Duration) {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.records.Add(1)
	m.delays = append(m.delays, delay)
}

func (m *meter) takeDelays() []time.Duration {
	m.lock.Lock()
	defer m.lock.Unlock()
	delays := m.delays
	m.delays = nil
	return delays
}

// measure runs each worker until the window has closed.
func (m *meter) measure(workers ...func()) sample {
	var running sync.WaitGroup
	for _, worker := range workers {
		running.Go(worker)
	}
	defer running.Wait()
	defer m.done.Store(true)

	for m.records.Load() == 0 {
		time.Sleep(pollInterval)
	}
	time.Sleep(rampUp)
	m.takeDelays()
	opened, cpuBefore, before := time.Now(), serverCPU(), m.records.Load()
	for time.Since(opened) < *duration && (m.limit == 0 || m.records.Load() < m.limit) {
		time.Sleep(pollInterval)
	}
	seconds, cpu := time.Since(opened).Seconds(), (serverCPU() - cpuBefore).Seconds()
	return m.summarize(seconds, cpu, float64(m.records.Load()-before))
}

func (m *meter) summarize(seconds, cpu, records float64) sample {
	if records == 0 {
		log.Fatal("no record was completed in the window")
	}
	bytes := records * float64(m.recordBytes)
	result := sample{
		"seconds":           seconds,
		"records_per_s":     records / seconds,
		"mb_per_s":          bytes / 1e6 / seconds,
		"cpu_s_per_gb":      cpu / (bytes / 1e9),
		"cpu_us_per_record": cpu * 1e6 / records,
	}
	result.addDelays("", m.takeDelays())
	return result
}

func (s sample) addDelays(prefix string, delays []time.Duration) {
	if len(delays) == 0 {
		return
	}
	slices.Sort(delays)
	s[prefix+"count"] = float64(len(delays))
	s[prefix+"p50_ms"] = delays[len(delays)/2].Seconds() * 1e3
	s[prefix+"p99_ms"] = delays[len(delays)*99/100].Seconds() * 1e3
	s[prefix+"max_ms"] = delays[len(delays)-1].Seconds() * 1e3
}

// serverCPU is the user and system time of all the servers' threads, exited ones included.
func serverCPU() time.Duration {
	var total time.Duration
	for text := range strings.SplitSeq(*serverPids, ",") {
		pid, err := strconv.Atoi(text)
		must(err)
		// What clock_getcpuclockid(3) returns on Linux.
		clock := int32(^pid<<3 | 2)
		var now unix.Timespec
		must(unix.ClockGettime(clock, &now))
		total += time.Duration(now.Nano())
	}
	return total
}
