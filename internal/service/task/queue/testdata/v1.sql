-- Rows as version 1 of the tables had them.
INSERT INTO task_deliveries (id, position, forge, given_id, digest, received, subject, event, state, detail, task, attempts, due)
VALUES ('d4k2m6p3q5r7', 1, 'site', '7', '9f86d081884c7d65', 1796115600000, 'site o/r#1',
    '{"trigger":"feedback","pull_request":{"owner":"o","repo":"r","number":1},"author":"writer","asks_fix":true}',
    'started', '', 't3n5v7x2z4b6', 1, 0);
INSERT INTO tasks (id, position, subject, head, fix, origin, state, summary, made, result, reported, holder, attempts, due, created, updated)
VALUES ('t3n5v7x2z4b6', 2, 'site o/r#1', '3f786850e387550fdab836ed7e6dc881de23001b', 1,
    '{"forge":"site","repository":"o/r","pull_request":{"owner":"o","repo":"r","number":1,"head_sha":"3f786850e387550fdab836ed7e6dc881de23001b"},"trigger":"feedback","author":"writer","fix":true}',
    'completed', 'Pushed a fix', '89e6c98d92887913cadf06b2adb97f26cde4849b',
    '{"state":"completed","summary":"Pushed a fix","mode":"fix","changed_files":["add.go"],"commit":"89e6c98d92887913cadf06b2adb97f26cde4849b","pushed":true}',
    1, '', 1, 0, 1796115600000, 1796115660000);
