package client

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
)

const (
	spoolMemory = 4 << 20
	spoolBlock  = 32 << 10
)

// spool keeps a submission's jobs so that they can be read again in any order: in memory while
// they are few, and then in a temporary file. All writes come before the first read.
type spool struct {
	file *os.File
	// tail is what follows the first `written` bytes, which are in the file.
	tail    []byte
	written int64
	// window is the part of the file that was last read, from windowAt.
	window   []byte
	windowAt int64
}

// record is a job as it was given. A plain one has no ids, parents or array.
type record struct {
	text, origin []byte
	plain        bool
}

func (s *spool) size() int64 { return s.written + int64(len(s.tail)) }

func (s *spool) add(r record) (err error) {
	header := uint64(len(r.origin)) << 1
	if r.plain {
		header |= 1
	}
	s.tail = append(append(binary.AppendUvarint(s.tail, header), r.origin...), r.text...)
	if len(s.tail) < spoolMemory {
		return nil
	}
	if s.file == nil {
		s.file, err = os.CreateTemp("", "sheaf-jobs-")
		if err != nil {
			return fmt.Errorf("keeping the jobs in a temporary file: %w", err)
		}
		_ = os.Remove(s.file.Name()) // where an open file can be removed, not even a kill leaves it behind
	}
	if _, err := s.file.Write(s.tail); err != nil {
		return fmt.Errorf("keeping the jobs in a temporary file: %w", err)
	}
	s.written, s.tail = s.size(), s.tail[:0]
	return nil
}

// read returns the record between two offsets. It stays valid, but must not be changed.
func (s *spool) read(from, to int64) (record, error) {
	if from >= s.written {
		return parseRecord(s.tail[from-s.written : to-s.written]), nil
	}
	if from < s.windowAt || to > s.windowAt+int64(len(s.window)) {
		s.windowAt = from - from%spoolBlock
		s.window = make([]byte, min(to-to%spoolBlock+spoolBlock, s.written)-s.windowAt)
		if _, err := io.ReadFull(io.NewSectionReader(s.file, s.windowAt, int64(len(s.window))), s.window); err != nil {
			s.window = nil
			return record{}, fmt.Errorf("reading the jobs from their temporary file: %w", err)
		}
	}
	return parseRecord(s.window[from-s.windowAt : to-s.windowAt]), nil
}

func parseRecord(data []byte) record {
	header, n := binary.Uvarint(data)
	end := n + int(header>>1)
	return record{origin: data[n:end], text: data[end:], plain: header&1 == 1}
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}
