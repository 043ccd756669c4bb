import type { Rig } from "./Benchmark.ts"

/** The agent's one tool. */
export type Add = (operands: { readonly a: number; readonly b: number }) => number

/** Takes one turn of a session, and streams the text of its answer. */
export type Ask = (prompt: string, onText: (delta: string) => void) => Promise<void>

/** What a session holds at its start: a user's messages, each followed by its answer. */
export type History = ReadonlyArray<{ readonly role: "user" | "assistant"; readonly content: string }>

/** How much was asked of a contender. */
export interface Work {
  readonly turns: number
  readonly toolCalls: number
  /** The messages that its sessions started with. */
  readonly given: number
}

/** A runtime, set up with the agent of `mock/script.ts`. */
export interface Contender {
  /** Starts a new session. */
  readonly session: (history: History) => Ask | Promise<Ask>
  /** The number of messages that have this word, for a runtime with a search index. */
  readonly search?: (word: string) => Promise<number>
  /** Throws if what it alone does, such as storing, falls short of the work. It is never timed. */
  readonly check?: (work: Work) => Promise<void>
  readonly close?: () => Promise<void> | void
}

/** What a contender's file exports. */
export type Open = (rig: Rig, add: Add) => Contender | Promise<Contender>
