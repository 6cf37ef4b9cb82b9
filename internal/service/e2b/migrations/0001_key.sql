-- +goose Up
CREATE TABLE e2b_key (id INTEGER PRIMARY KEY, secret TEXT NOT NULL);
