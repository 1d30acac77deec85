package main

import (
	"encoding/binary"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// cutLine is a delay line that can be cut, in one way at a time.
type cutLine struct {
	// Each cut holds this, so the next waits for it.
	turn sync.Mutex
	// A black hole holds this, and whatever crosses the line shares it.
	passage sync.RWMutex
	// A black hole that waits for a Produce request.
	armed atomic.Pointer[blackHole]

	lock      sync.Mutex
	resetting bool
	open      map[*net.TCPConn]struct{}
}

type blackHole struct{ begun chan struct{} }

func newCutLine(farEnd, nearEnd string) *cutLine {
	line, up, down := &cutLine{open: map[*net.TCPConn]struct{}{}}, newLane(), newLane()
	acceptAll(farEnd, func(accepted net.Conn) {
		time.Sleep(*roundTrip) // The handshake.
		line.cross()
		dialled, err := net.Dial("tcp", nearEnd)
		must(err)
		client, server := line.attach(accepted), &requestEnd{lineEnd: line.attach(dialled)}
		go down.carry(server, client)
		up.carry(client, server)
	})
	return line
}

// reset ends each connection with an RST to both sides, and each new one for that long.
func (l *cutLine) reset(length time.Duration) {
	l.turn.Lock()
	defer l.turn.Unlock()
	l.setResetting(true)
	time.Sleep(length)
	l.setResetting(false)
}

func (l *cutLine) setResetting(on bool) {
	l.lock.Lock()
	defer l.lock.Unlock()
	l.resetting = on
	for conn := range l.open {
		abort(conn)
	}
	clear(l.open)
}

func abort(conn *net.TCPConn) {
	conn.SetLinger(0)
	conn.Close()
}

// swallow begins as the next Produce request reaches the server, whose transaction is thus left
// open. For that long neither side gets a byte, nor learns that the other has closed. What was held
// up arrives afterwards, as when TCP sends it again.
func (l *cutLine) swallow(length time.Duration) {
	l.turn.Lock()
	defer l.turn.Unlock()
	hole := &blackHole{begun: make(chan struct{})}
	l.armed.Store(hole)
	<-hole.begun
	time.Sleep(length)
	l.passage.Unlock()
}

func (l *cutLine) cross() {
	l.passage.RLock()
	defer l.passage.RUnlock()
}

func (l *cutLine) attach(conn net.Conn) lineEnd {
	end := lineEnd{conn.(*net.TCPConn), l}
	l.lock.Lock()
	defer l.lock.Unlock()
	if l.resetting {
		abort(end.TCPConn)
	} else {
		l.open[end.TCPConn] = struct{}{}
	}
	return end
}

// lineEnd is a connection as the line's cuts let it be written to.
type lineEnd struct {
	*net.TCPConn
	line *cutLine
}

func (e lineEnd) Write(data []byte) (int, error) {
	e.line.cross()
	return e.TCPConn.Write(data)
}

func (e lineEnd) Close() error {
	e.line.cross()
	return e.TCPConn.Close()
}

// requestEnd passes on whole requests, so that a black hole can begin between two.
type requestEnd struct {
	lineEnd
	pending []byte
}

func (e *requestEnd) Write(data []byte) (int, error) {
	e.pending = append(e.pending, data...)
	for len(e.pending) >= 4 {
		size := 4 + int(binary.BigEndian.Uint32(e.pending))
		if len(e.pending) < size {
			break
		}
		request := e.pending[:size]
		e.pending = e.pending[size:]
		if err := e.pass(request); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (e *requestEnd) pass(request []byte) error {
	if kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.Produce {
		if hole := e.line.armed.Swap(nil); hole != nil {
			// First, so that not even this request's answer gets back.
			e.line.passage.Lock()
			defer close(hole.begun)
			_, err := e.TCPConn.Write(request)
			return err
		}
	}
	_, err := e.lineEnd.Write(request)
	return err
}
