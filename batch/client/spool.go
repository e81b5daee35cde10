package client

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
)

const (
	// spoolMemoryBytes is how much is kept in memory before it is written to the file.
	spoolMemoryBytes = 4 << 20
	// spoolBlockBytes is the unit in which the file is read.
	spoolBlockBytes = 32 << 10
)

// spool keeps a submission's jobs so that they can be read again in any order: in memory while
// they are few, and then in a temporary file. All writes come before the first read.
type spool struct {
	// file has the first fileBytes of the records, and tail the rest. No record lies in both.
	file      *os.File
	fileBytes int64
	tail      []byte
	// window is the part of the file that was last read, which starts at windowStart.
	window      []byte
	windowStart int64
}

// record is a job as it was given.
type record struct {
	text, origin []byte
	// plain is true if the job has no id, parents or array.
	plain bool
}

// appendTo encodes the record as a varint, its origin and its text. The varint is twice the origin's
// length, plus 1 for a plain job.
func (r record) appendTo(data []byte) []byte {
	header := uint64(len(r.origin)) << 1
	if r.plain {
		header |= 1
	}
	data = binary.AppendUvarint(data, header)
	data = append(data, r.origin...)
	return append(data, r.text...)
}

func parseRecord(data []byte) record {
	header, originStart := binary.Uvarint(data)
	originEnd := originStart + int(header>>1)
	return record{origin: data[originStart:originEnd], text: data[originEnd:], plain: header&1 == 1}
}

func (s *spool) size() int64 { return s.fileBytes + int64(len(s.tail)) }

func (s *spool) add(r record) error {
	s.tail = r.appendTo(s.tail)
	if len(s.tail) < spoolMemoryBytes {
		return nil
	}
	if err := s.writeTail(); err != nil {
		return fmt.Errorf("keeping the jobs in a temporary file: %w", err)
	}
	return nil
}

func (s *spool) writeTail() error {
	if s.file == nil {
		file, err := os.CreateTemp("", "sheaf-jobs-")
		if err != nil {
			return err
		}
		// On a system that can remove an open file, not even a kill then leaves it behind.
		_ = os.Remove(file.Name())
		s.file = file
	}
	if _, err := s.file.Write(s.tail); err != nil {
		return err
	}
	s.fileBytes += int64(len(s.tail))
	s.tail = s.tail[:0]
	return nil
}

// read returns the record between two offsets. It stays valid, but must not be changed.
func (s *spool) read(start, end int64) (record, error) {
	if start >= s.fileBytes {
		return parseRecord(s.tail[start-s.fileBytes : end-s.fileBytes]), nil
	}
	if start < s.windowStart || end > s.windowStart+int64(len(s.window)) {
		if err := s.moveWindow(start, end); err != nil {
			return record{}, fmt.Errorf("reading the jobs from their temporary file: %w", err)
		}
	}
	return parseRecord(s.window[start-s.windowStart : end-s.windowStart]), nil
}

// moveWindow reads the blocks that hold a range. It takes a new buffer, since records point into the old one.
func (s *spool) moveWindow(start, end int64) error {
	start -= start % spoolBlockBytes
	end = min(end-end%spoolBlockBytes+spoolBlockBytes, s.fileBytes)
	window := make([]byte, end-start)
	if _, err := io.ReadFull(io.NewSectionReader(s.file, start, end-start), window); err != nil {
		return err
	}
	s.window = window
	s.windowStart = start
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}
