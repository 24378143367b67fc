package picture

import (
	"encoding/binary"
	"image"
	"io"
)

// orientation is EXIF's number, from 1 to 8, for how a camera was held.
type orientation uint16

const upright orientation = 1

// maxChunks bounds the search for EXIF data, and for the orientation within it.
const maxChunks = 1024

// orientation reads the EXIF orientation. Without valid EXIF data it returns upright.
func (f format) orientation(file io.ReaderAt) orientation {
	const tag, entrySize = 0x0112, 12
	if f.exif == nil {
		return upright
	}
	at := f.exif(file)
	if string(peek(file, at, len(exifMark))) == exifMark {
		at += int64(len(exifMark))
	}
	var order binary.ByteOrder
	header := peek(file, at, 8)
	switch string(header[:4]) {
	case "II*\x00":
		order = binary.LittleEndian
	case "MM\x00*":
		order = binary.BigEndian
	default:
		return upright
	}
	at += int64(order.Uint32(header[4:]))
	for i := range min(int64(order.Uint16(peek(file, at, 2))), maxChunks) {
		entry := peek(file, at+2+i*entrySize, entrySize)
		if o := orientation(order.Uint16(entry[8:])); order.Uint16(entry) == tag && 1 <= o && o <= 8 {
			return o
		}
	}
	return upright
}

const exifMark = "Exif\x00\x00"

func exifInJPEG(file io.ReaderAt) int64 {
	const app1, startOfScan = 0xe1, 0xda
	at := int64(2)
	for range maxChunks {
		segment := peek(file, at, 4+len(exifMark))
		if segment[0] != 0xff || segment[1] == startOfScan {
			break
		}
		if segment[1] == app1 && string(segment[4:]) == exifMark {
			return at + 4
		}
		at += 2 + int64(binary.BigEndian.Uint16(segment[2:]))
	}
	return 0
}

func exifInPNG(file io.ReaderAt) int64 {
	at := int64(8)
	for range maxChunks {
		chunk := peek(file, at, 8)
		switch string(chunk[4:]) {
		case "eXIf":
			return at + 8
		case "IDAT":
			return 0
		}
		at += 12 + int64(binary.BigEndian.Uint32(chunk))
	}
	return 0
}

func exifInWebP(file io.ReaderAt) int64 {
	at := int64(12)
	for range maxChunks {
		chunk := peek(file, at, 8)
		if string(chunk[:4]) == "EXIF" {
			return at + 8
		}
		size := int64(binary.LittleEndian.Uint32(chunk[4:]))
		if size == 0 {
			break
		}
		at += 8 + size + size%2
	}
	return 0
}

// peek returns n bytes, with zeros for those that cannot be read.
func peek(file io.ReaderAt, at int64, n int) []byte {
	b := make([]byte, n)
	read, _ := file.ReadAt(b, at)
	clear(b[read:])
	return b
}

// apply turns and mirrors m so that it stands upright.
func (o orientation) apply(m *image.RGBA) *image.RGBA {
	if o == upright {
		return m
	}
	w, h := m.Rect.Dx(), m.Rect.Dy()
	sideways := o >= 5
	if sideways {
		w, h = h, w
	}
	out := image.NewRGBA(image.Rect(0, 0, w, h))
	for y := range h {
		for x := range w {
			fromX, fromY := x, y
			if o == 2 || o == 3 || o == 6 || o == 7 {
				fromX = w - 1 - x
			}
			if o == 3 || o == 4 || o == 7 || o == 8 {
				fromY = h - 1 - y
			}
			if sideways {
				fromX, fromY = fromY, fromX
			}
			out.SetRGBA(x, y, m.RGBAAt(fromX, fromY))
		}
	}
	return out
}
