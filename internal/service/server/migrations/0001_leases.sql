-- +goose Up
CREATE TABLE server_settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE server_leases (id TEXT PRIMARY KEY, holder TEXT NOT NULL, record TEXT NOT NULL);
CREATE TABLE server_denials (at BIGINT NOT NULL, token TEXT NOT NULL, entry TEXT NOT NULL);
CREATE INDEX server_denials_at ON server_denials (at);
