package main

type retentionConfig struct {
	// HistoryDays is how long history that no turn reads any more is kept. Zero is for ever.
	HistoryDays int `key:"history_days" default:"365" zero:"ok"`
}
