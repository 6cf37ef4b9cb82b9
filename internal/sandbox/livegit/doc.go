// Package livegit gives a sandbox a private git folder for a repository whose working
// tree it shares with the user, and keeps that folder and the user's in step.
//
// The sandbox never sees the user's git folder, only its objects, read-only. Each ref,
// HEAD and the index are compared with the value on which both sides last agreed. What
// only the user changed is written to the private folder. What only the sandbox changed
// enters the user's repository if that overwrites nothing of theirs, and is otherwise
// kept there under refs/agentbox.
//
// The private folder is hostile. This package reads it through [os.Root], and runs git on
// it, and on the user's repository, only in a throwaway sandbox.
package livegit
