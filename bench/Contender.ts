import type { Rig } from "./Benchmark.ts"

/** The agent's one tool. */
export type Add = (operands: { readonly a: number; readonly b: number }) => number

/** Takes one turn of a session, and streams the text of its answer. */
export type Ask = (prompt: string, onText: (delta: string) => void) => Promise<void>

/** How much was asked of a contender. */
export interface Work {
  readonly turns: number
  readonly toolCalls: number
}

/** A runtime, set up with the agent of `mock/script.ts`. */
export interface Contender {
  /** Starts a fresh session. */
  readonly session: () => Ask
  /** Releases it, and throws if what it alone does, such as storing, falls short of the work. */
  readonly close?: (work: Work) => Promise<void>
}

/** What a contender's file exports. */
export type Open = (rig: Rig, add: Add) => Contender | Promise<Contender>
