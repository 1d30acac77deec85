package main

import (
	"bufio"
	"encoding/json"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// With a rate limit, connections take turns by the payload of an Ethernet frame.
	frameBytes = 1448
	chunkBytes = 256 << 10
	// What one connection may have under way in one direction: 1 GB, or 4,096 reads.
	chunksInFlight = 4096
)

// lane is one direction of the delay line. All connections share its rate.
type lane struct {
	bytes   atomic.Int64
	buffers sync.Pool

	lock   sync.Mutex
	freeAt time.Time
}

type chunk struct {
	buffer *[]byte
	length int
	due    time.Time
}

func newLane() *lane {
	size := chunkBytes
	if *kbits > 0 {
		size = frameBytes
	}
	return &lane{buffers: sync.Pool{New: func() any { return new(make([]byte, size)) }}}
}

// admit waits for the lane to be free, and returns when the last of the bytes will have left.
func (l *lane) admit(bytes int) time.Time {
	l.bytes.Add(int64(bytes))
	start := time.Now()
	if *kbits == 0 {
		return start
	}
	l.lock.Lock()
	if l.freeAt.After(start) {
		start = l.freeAt
	}
	end := start.Add(time.Duration(bytes) * 8 * time.Millisecond / time.Duration(*kbits))
	l.freeAt = end
	l.lock.Unlock()
	time.Sleep(time.Until(start))
	return end
}

// carry reads on while earlier chunks wait out their delay, so the delay does not limit the rate.
// It closes the sink when the source has ended, which in turn ends the other direction.
func (l *lane) carry(source, sink net.Conn) {
	chunks := make(chan chunk, chunksInFlight)
	go func() {
		defer close(chunks)
		for {
			buffer := l.buffers.Get().(*[]byte)
			length, err := source.Read(*buffer)
			if err != nil {
				return
			}
			chunks <- chunk{buffer, length, l.admit(length).Add(*roundTrip / 2)}
		}
	}()
	defer sink.Close()
	for next := range chunks {
		time.Sleep(time.Until(next.due))
		if _, err := sink.Write((*next.buffer)[:next.length]); err != nil {
			source.Close()
		}
		l.buffers.Put(next.buffer)
	}
}

// acceptAll returns once it listens.
func acceptAll(address string, serve func(net.Conn)) {
	listener, err := net.Listen("tcp", address)
	must(err)
	go func() {
		for {
			client, err := listener.Accept()
			must(err)
			go serve(client)
		}
	}()
}

// delayLine passes connections on to the server. It prints its counts for each line of its input.
func delayLine() sample {
	up, down := newLane(), newLane()
	var ended atomic.Int64
	acceptAll(*listen, func(client net.Conn) {
		time.Sleep(*roundTrip) // The handshake.
		server, err := net.Dial("tcp", *bootstrap)
		must(err)
		go down.carry(server, client)
		up.carry(client, server)
		ended.Add(1)
	})
	counts := func() sample {
		return sample{
			"bytes": float64(up.bytes.Load() + down.bytes.Load()),
			"ended": float64(ended.Load()),
		}
	}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		must(json.NewEncoder(os.Stdout).Encode(counts()))
	}
	return counts()
}
