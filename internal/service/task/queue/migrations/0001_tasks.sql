-- +goose Up
-- Every writer updates this one row first, so writers take turns on any database.
CREATE TABLE task_turn (turn BIGINT NOT NULL);
INSERT INTO task_turn VALUES (0);

CREATE TABLE task_deliveries (
    id       TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    forge    TEXT NOT NULL,
    given_id TEXT NOT NULL,
    digest   TEXT NOT NULL,
    received BIGINT NOT NULL,
    subject  TEXT NOT NULL,
    event    TEXT NOT NULL,
    state    TEXT NOT NULL,
    detail   TEXT NOT NULL,
    task     TEXT NOT NULL DEFAULT '',
    attempts BIGINT NOT NULL DEFAULT 0,
    due      BIGINT NOT NULL DEFAULT 0,
    UNIQUE (forge, given_id),
    UNIQUE (forge, digest)
);
CREATE INDEX task_deliveries_by_state ON task_deliveries (state, position);
CREATE INDEX task_deliveries_by_position ON task_deliveries (position);

CREATE TABLE tasks (
    id       TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    subject  TEXT NOT NULL,
    head     TEXT NOT NULL,
    fix      BIGINT NOT NULL,
    origin   TEXT NOT NULL,
    state    TEXT NOT NULL,
    summary  TEXT NOT NULL DEFAULT '',
    made     TEXT NOT NULL DEFAULT '', -- the commit that it is about to push, or has pushed
    result   TEXT NOT NULL DEFAULT 'null',
    reported BIGINT NOT NULL DEFAULT 0,
    holder   TEXT NOT NULL DEFAULT '',
    attempts BIGINT NOT NULL DEFAULT 0,
    due      BIGINT NOT NULL DEFAULT 0,
    created  BIGINT NOT NULL,
    updated  BIGINT NOT NULL
);
CREATE INDEX tasks_by_subject ON tasks (subject, position);
CREATE INDEX tasks_unreported ON tasks (reported, position);

CREATE TABLE task_mesh_tokens (id TEXT PRIMARY KEY, holder TEXT NOT NULL);
