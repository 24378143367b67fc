// Code generated from openapi.json by `go test ./internal/app/console/ui -update`. DO NOT EDIT.
declare namespace Api {
  type Answer = { text: string };
  type Attachment = { id: string; name: string; size: number };
  type Backlog = { jobs: number; letters: number; running: number; waiting: number };
  type Button = { label: string; text: string };
  type Call = { args: string; name: string };
  type Chat = { id: string; last: number; title: string; updated: string };
  type Component = { creator?: string; demands?: string[]; description: string; files?: SourceFile[]; hash?: string; name: string; network: boolean; problem?: string; state: 'trusted' | 'untrusted' | 'disabled' | 'broken'; tools?: string[]; watcher: boolean };
  type Conversation = { current: boolean; number: number; title?: string; updated?: string };
  type DeadPart = { at: string; cause: string; file?: string; text?: string };
  type Entry = { account?: string; answers?: number; at?: string; calls?: Call[]; model?: string; notes?: string; opens?: boolean; position: number; remedy?: Remedy; role: 'user' | 'assistant' | 'tool' | 'system'; text?: string; usage?: Usage };
  type Error = { cause: string; fix?: string };
  type Event = { chat?: string; detail?: string; kind: 'turn' | 'model' | 'tool' | 'delivery' | 'log'; micros?: number; ms?: number; name?: string; outcome: string; time: string; tokens?: number; who?: string };
  type File = { modified: string; path: string; size: number };
  type Gene = { name: string; recent?: string; retired?: boolean; touched?: string; uses?: number; versions: GeneVersion[]; wins?: number };
  type GeneVersion = { at?: string; avoid?: string[]; by?: string; cues?: string[]; number: number; source: string; strategy?: string; triggers: string[]; uses?: number; wins?: number };
  type Health = { cause?: string; name: string; since?: string; state: 'connecting' | 'up' | 'down' | 'standby' };
  type Me = { account: string; lang?: string; off: ('files' | 'memory' | 'skills' | 'components' | 'schedule')[]; person: string; role: 'operator' | 'member'; version: string; zone: string };
  type Memory = { at: string; category?: string; id: string; kind: 'profile' | 'project' | 'issue' | 'general'; name?: string; of?: string; page?: string; place?: number; source: string; speaker?: string; text: string; when?: string };
  type Message = { at: string; buttons?: Button[]; files?: Attachment[]; from: 'user' | 'bot'; html?: string; key?: string; number: number; text: string };
  type Overview = { backlog?: Backlog; channels?: Health[]; chats?: Tally[]; daily_micros?: number; daily_tokens?: number; days: Tally[]; models?: Tally[]; people?: Tally[]; started?: string; tasks?: Tally[] };
  type Person = { id: string; linked?: string[]; revoked?: boolean; role: 'owner' | 'member' | 'stranger' };
  type Progress = { busy: boolean; html?: string; status?: string; text?: string };
  type Remedy = { action: string; aside?: string; patience?: number; rule: string; sampled?: boolean };
  type Session = { busy: boolean; channel: string; conversations: number; id: string; title?: string; updated?: string };
  type Skill = { body?: string; description: string; files?: string[]; kind: 'builtin' | 'shared' | 'own'; name: string; problem?: string };
  type SourceFile = { omitted?: boolean; path: string; size: number; text?: string };
  type Tally = { cached?: number; input?: number; micros?: number; name: string; output?: number; requests?: number; unpriced?: boolean };
  type Task = { chat: string; cron?: string; description: string; every_seconds?: number; id: string; mode: 'say' | 'do' | 'check' | 'routine'; next: string; paused: boolean; person: string; scope: string; text: string; zone: string };
  type Undelivered = { chat: string; parts: DeadPart[] };
  type Usage = { cached?: number; estimate?: number; input?: number; micros?: number; output?: number; stored?: number };
}
