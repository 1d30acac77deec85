package main

import (
	"log"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var readCommitted = kgo.FetchIsolationLevel(kgo.ReadCommitted())

func orderForwards(order string) {
	url := "http://" + *admin + "/api/v1/forwards/" + order
	answer, err := http.Post(url, "application/json", strings.NewReader("{}"))
	must(err)
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusOK {
		log.Fatalf("%s answers %s", url, answer.Status)
	}
}

// look is how far the copy was committed at one time.
type look struct {
	at     time.Time
	stable []int64
}

func (l look) reaches(offsets []int64) bool {
	for index, offset := range offsets {
		if l.stable[index] < offset {
			return false
		}
	}
	return true
}

// catchUpCommitted writes a backlog while the copier is stopped, and times it from its release
// until a read_committed consumer of the copy can get the last record.
//
// Markers and aborted records take offsets, so only a consumer can tell where that record lies. One
// that read along would take CPU from the copier. So the stable offsets are noted all the while,
// the consumer starts once the backlog could be there, and the time is looked up afterwards.
func catchUpCommitted() sample {
	var counter batchCounter
	producer, watcher := newBulkProducer(kgo.WithHooks(&counter)), newReader()
	defer producer.Close()
	defer watcher.Close()
	starts := stableOffsets(watcher)
	writeBacklog(producer)
	if !slices.Equal(endOffsets(watcher), starts) {
		log.Fatal("the copy has grown while the copier was stopped")
	}
	withoutGaps := slices.Clone(starts)
	for sequence := range *backlog {
		withoutGaps[partitionOf(sequence)]++
	}

	var looks []look
	released := time.Now()
	lookAgain := func() look {
		waitToLookAgain(released)
		stable := stableOffsets(watcher)
		looks = append(looks, look{time.Now(), stable})
		return looks[len(looks)-1]
	}
	setCopying(true)
	for !lookAgain().reaches(withoutGaps) {
	}
	var ends []int64
	var copySize int64
	checked := make(chan struct{}, 1)
	go func() {
		ends, copySize = checkBacklog(starts, readCommitted)
		checked <- struct{}{}
	}()
	for len(checked) == 0 {
		lookAgain()
	}
	<-checked
	lookAgain()
	first := slices.IndexFunc(looks, func(l look) bool { return l.reaches(ends) })
	seconds := looks[first].at.Sub(released).Seconds()

	size := float64(counter.wireBytes.Load())
	return sample{
		"seconds":       seconds,
		"records_per_s": float64(*backlog) / seconds,
		"mb":            size / 1e6,
		"copy_mb":       float64(copySize) / 1e6,
		"mb_per_s":      size / 1e6 / seconds,
	}
}
