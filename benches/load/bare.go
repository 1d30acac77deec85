package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// The machine's own limit: one thread that makes only the system calls that any server needs, and a
// client as bare. A request is its size, a partition's number and bytes; nothing is checked.

const (
	bareHead = 8
	// In place of a partition's number, it asks for -batch-bytes of the first file.
	bareFetch = 1<<32 - 1
	// Requests up to this size are made durable in a journal, and larger ones in their own files.
	journalLimit = 128 << 10
	journalBytes = 32 << 20
)

type bareServer struct {
	files   []int
	sizes   []int64
	buffer  []byte
	journal int
	// What the next sync is to cover.
	frame    []byte
	position int64
	dirty    map[int]bool
}

func newBareFile(name string) int {
	return mustHave(unix.Open(name, unix.O_RDWR|unix.O_CREAT, 0o600))
}

// serveBare keeps its files in the working directory, and runs until it is killed.
func serveBare() sample {
	runtime.LockOSThread()
	s := bareServer{
		sizes: make([]int64, *partitions), buffer: make([]byte, bareHead+*batchBytes),
		journal: newBareFile("journal"), dirty: map[int]bool{},
	}
	for index := range *partitions {
		s.files = append(s.files, newBareFile(fmt.Sprint(index)))
	}
	// Overwriting spares each sync the file system's own journal.
	for at := int64(0); at < journalBytes; at += journalLimit {
		mustHave(unix.Pwrite(s.journal, make([]byte, journalLimit), at))
	}
	must(unix.Fdatasync(s.journal))

	socket := mustHave(mustHave(net.Listen("tcp", *listen)).(*net.TCPListener).File())
	defer socket.Close()
	listener, poll := int(socket.Fd()), mustHave(unix.EpollCreate1(0))
	watch := func(fd int) {
		must(unix.EpollCtl(poll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}))
	}
	watch(listener)
	for events := make([]unix.EpollEvent, 128); ; {
		ready, _ := unix.EpollWait(poll, events, -1)
		var waiting []int
		for _, event := range events[:max(ready, 0)] {
			if fd := int(event.Fd); fd == listener {
				conn, _, err := unix.Accept(listener)
				must(err)
				must(unix.SetsockoptInt(conn, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
				watch(conn)
			} else if s.take(fd) {
				waiting = append(waiting, fd)
			}
		}
		s.sync()
		for _, fd := range waiting {
			_, _ = unix.Write(fd, []byte{0}) // Its client may have ended.
		}
	}
}

// take serves one request, and says whether it is still to be answered.
func (s *bareServer) take(conn int) bool {
	size := len(s.buffer)
	for read := 0; read < size; {
		more, _ := unix.Read(conn, s.buffer[read:size])
		if more <= 0 {
			must(unix.Close(conn))
			return false
		}
		if read += more; read >= bareHead {
			size = bareHead + int(binary.BigEndian.Uint32(s.buffer))
		}
	}
	partition, body := binary.BigEndian.Uint32(s.buffer[4:]), s.buffer[bareHead:size]
	if partition == bareFetch {
		for position := int64(0); position < int64(*batchBytes); {
			mustHave(unix.Sendfile(conn, s.files[0], &position, *batchBytes-int(position)))
		}
		return false
	}
	s.sizes[partition] += int64(mustHave(unix.Pwrite(s.files[partition], body, s.sizes[partition])))
	if *syncing && len(body) > journalLimit {
		s.dirty[s.files[partition]] = true
	} else if *syncing {
		s.frame = append(s.frame, body...)
	}
	return true
}

func (s *bareServer) sync() {
	if len(s.frame) > 0 {
		s.position += int64(mustHave(unix.Pwrite(s.journal, s.frame, s.position)))
		s.frame, s.position, s.dirty[s.journal] = s.frame[:0], s.position%journalBytes, true
	}
	for file := range s.dirty {
		must(unix.Fdatasync(file))
	}
	clear(s.dirty)
}

func bareRequest(partition uint32, bytes int) []byte {
	request := binary.BigEndian.AppendUint32(nil, uint32(bytes))
	return append(binary.BigEndian.AppendUint32(request, partition), make([]byte, bytes)...)
}

func exchange(conn net.Conn, request, answer []byte) {
	mustHave(conn.Write(request))
	mustHave(io.ReadFull(conn, answer))
}

// produceBare has each producer send -batch-bytes and wait, at most once in each -period.
func produceBare() sample {
	m := meter{recordBytes: *batchBytes, limit: maxStoredRecords * bulkRecordBytes / int64(*batchBytes)}
	var workers []func()
	for producer := range *producers {
		conn, request := dial(), bareRequest(0, *batchBytes)
		workers = append(workers, func() {
			for sequence, answer := producer, make([]byte, 1); !m.done.Load(); sequence++ {
				binary.BigEndian.PutUint32(request[4:], uint32(partitionOf(sequence)))
				sent := time.Now()
				exchange(conn, request, answer)
				m.completed(time.Since(sent))
				time.Sleep(time.Until(sent.Add(*period)))
			}
		})
	}
	return m.measure(workers...)
}

func consumeBare() sample {
	conn, answer := dial(), make([]byte, *batchBytes)
	exchange(conn, bareRequest(0, *batchBytes), answer[:1])
	m := meter{recordBytes: *batchBytes}
	return m.measure(func() {
		for request := bareRequest(bareFetch, 0); !m.done.Load(); m.records.Add(1) {
			exchange(conn, request, answer)
		}
	})
}
