module github.com/offloader/offloader

go 1.26.0
