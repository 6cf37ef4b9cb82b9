-- +goose Up
CREATE TABLE server_checkpoints (id TEXT PRIMARY KEY, token TEXT NOT NULL, holder TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX server_checkpoints_token ON server_checkpoints (token);
