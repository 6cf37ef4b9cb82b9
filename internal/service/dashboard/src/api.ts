// The server's API, as far as the page reads it.

export interface Lease {
  id: string;
  state: string;
  provider: string;
  token?: string;
  task?: string;
  repository?: string;
  metadata?: Record<string, string>;
  reserved_memory?: number;
  created: string;
  deadline: string;
}

export interface Task {
  id: string;
  repository: string;
  pull_request?: { number: number; head_sha: string };
  trigger: string;
  author?: string;
  state: string;
  summary?: string;
  attempts: number;
  created: string;
  result?: Result;
}

export interface Result {
  mode?: string;
  error?: string;
  protected?: string[];
  report?: string;
  checks?: { kind: string; command: string; exit_code: number; passed: boolean; output?: string; duration?: number }[];
  changed_files?: string[];
  patch?: string;
  commit?: string;
  pushed?: boolean;
  replays?: { run: string; passed: boolean; differences?: string[] }[];
}

export interface Delivery {
  forge: string;
  received: string;
  subject?: string;
  state: string;
  detail?: string;
  task?: string;
}

export interface Denial {
  time: string;
  sandbox: string;
  token: string;
  host?: string;
  port?: number;
  method?: string;
  path?: string;
  reason?: string;
}

export class Refusal extends Error {
  constructor(readonly status: number, message: string) {
    super(message);
  }
}

// The token lasts as long as the tab. A cookie would also go to every other port
// of the host, and so to whatever a sandbox publishes there.
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value: string | null) => (value === null ? sessionStorage.removeItem("token") : sessionStorage.setItem("token", value)),
};

export async function call<T>(path: string, method = "GET"): Promise<T> {
  const response = await fetch(`v1/${path}`, { method, headers: { Authorization: `Bearer ${token.get()?.replace(/[^!-~]/g, "?")}` } });
  const body = await response.json().catch(() => undefined);
  if (!response.ok) throw new Refusal(response.status, body?.message ?? `the server answered with status ${response.status}`);
  return body;
}
