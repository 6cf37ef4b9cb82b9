-- +goose Up
CREATE TABLE server_replicas (id TEXT PRIMARY KEY, url TEXT NOT NULL, beat BIGINT NOT NULL);
