/**
 * Spans around an Effect or a Stream. Effect's own would hand the tracer the value or the error that the work ended
 * with, either of which may hold content. These hand it an error's type, and its words only if they are asked for.
 */
import type { NonEmptyReadonlyArray } from "effect/Array"
import * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import { Clock } from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Logger from "effect/Logger"
import * as Predicate from "effect/Predicate"
import * as Pull from "effect/Pull"
import * as Record from "effect/Record"
import * as References from "effect/References"
import * as Result from "effect/Result"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Tracer from "effect/Tracer"
import { clip } from "../core/text/clip.ts"
import { describe, isTagged, LimitError, ProviderError, StoreError } from "../core/Errors.ts"
import { redactedNumber, redactOf } from "../tape/redaction.ts"
import { TapeStore } from "../tape/TapeStore.ts"
import { type AnyStage, asEffect, asStream, type Link } from "./middleware.ts"
import type { Owner } from "./Owner.ts"

/**
 * A setting for whether spans hold prompts, replies, tools' arguments and results, errors' messages and logs. The
 * default is `false`.
 */
export const CaptureContent = Context.Reference<boolean>("effect-capstan/CaptureContent", { defaultValue: () => false })

/** An annotation of the spans that Capstan makes. */
export const IsOwn = Context.Reference<boolean>("effect-capstan/IsOwnSpan", { defaultValue: () => false })

const annotations = Context.make(IsOwn, true)

/** Whether spans are kept. Effect's default tracer keeps none, so without another Capstan makes none. */
export const hasTracer = (services: Context.Context<never>): boolean =>
  (Context.getOrUndefined(services, Tracer.Tracer) ?? Tracer.nativeTracer) !== Tracer.nativeTracer &&
  Context.get(services, References.TracerEnabled)

/** One that is null or undefined is left out. */
export type Attributes = Readonly<Record<string, unknown>>

export interface SpanOptions {
  readonly name: string
  readonly kind?: Tracer.SpanKind
  readonly attributes: Attributes
  /** It never tells an error's words, since they may be redacted further out. */
  readonly isInner?: boolean
}

const typeOf = (error: unknown) => {
  const hasReason = error instanceof ProviderError || error instanceof StoreError || error instanceof LimitError
  return hasReason ? `${error._tag}.${error.reason}` : isTagged(error) ? error._tag : "_OTHER"
}

/** The most characters of one text. */
const MAX_TEXT = 16_384

/** A span that has started. */
export class OpenSpan {
  readonly span: Tracer.Span
  /** The context that it started in. */
  readonly services: Context.Context<never>
  readonly #tellsErrors: boolean
  #exit: Exit.Exit<void, unknown> = Exit.void

  constructor(span: Tracer.Span, services: Context.Context<never>, { attributes, isInner = false }: SpanOptions) {
    this.span = span
    this.services = services
    this.#tellsErrors = !isInner && Context.get(services, CaptureContent)
    this.note(attributes)
  }

  note(attributes: Attributes) {
    for (const [key, value] of Object.entries(attributes))
      if (Predicate.isNotNullish(value)) this.span.attribute(key, value)
  }

  /** Redacts a text, and cuts it short. One that cannot be redacted is left out. */
  #shown(text: string) {
    const redact = redactOf(Context.getOrUndefined(this.services, TapeStore))
    const clean =
      redact === undefined
        ? text
        : Result.getOrElse(
            Result.try(() => redact(text)),
            () => ""
          )
    return clean.length > MAX_TEXT ? `${clip(clean, MAX_TEXT)}…` : clean
  }

  /** `make` is called only if content is asked for. What is not text is written as JSON. */
  content(make: () => Attributes) {
    if (!this.span.sampled || !Context.get(this.services, CaptureContent)) return
    const redact = (text: string) => this.#shown(text)
    const shown = (_: unknown, each: unknown) =>
      typeof each === "string" ? redact(each) : typeof each === "number" ? redactedNumber(each, redact) : each
    this.note(
      Record.map(make(), (value) =>
        Predicate.isObjectKeyword(value) ? JSON.stringify(value, shown) : shown("", value)
      )
    )
  }

  fail(type: string, words = type) {
    this.span.attribute("error.type", type)
    const message = this.#tellsErrors ? this.#shown(words) : type
    this.#exit = Exit.fail(Object.assign(new Error(message), { name: type, stack: `${type}: ${message}` }))
  }

  end(cause?: Cause.Cause<unknown>) {
    if (this.span.status._tag === "Ended") return
    if (cause !== undefined && Cause.hasInterruptsOnly(cause)) this.#exit = Exit.interrupt()
    else if (cause !== undefined) this.fail(typeOf(Cause.squash(cause)), describe(Cause.squash(cause)))
    const isTimed = Context.get(this.services, References.TracerTimingEnabled)
    this.span.end(isTimed ? Context.get(this.services, Clock).currentTimeNanosUnsafe() : 0n, this.#exit)
  }

  /** Effect's default loggers write each log on the current span, with the whole of its cause, and not redacted. */
  readonly enter = <R>(context: Context.Context<R>): Context.Context<R> => {
    const within = Context.add(context, Tracer.ParentSpan, this.span)
    const loggers = Context.get(context, Logger.CurrentLoggers)
    const showsLogs =
      Context.get(context, CaptureContent) && !redactOf(Context.getOrUndefined(this.services, TapeStore))
    if (showsLogs || !loggers.has(Logger.tracerLogger)) return within
    const others = new Set([...loggers].filter((each) => each !== Logger.tracerLogger))
    return Context.add(within, Logger.CurrentLoggers, others)
  }
}

const start = (about: SpanOptions) =>
  Effect.contextWith((services: Context.Context<never>) =>
    Effect.map(
      Effect.makeSpan(about.name, { kind: about.kind, annotations }),
      (span) => new OpenSpan(span, services, about)
    )
  )

export const spanEffect = <A, E, R>(about: SpanOptions, work: (open: OpenSpan) => Effect.Effect<A, E, R>) =>
  Effect.acquireUseRelease(
    start(about),
    (open) =>
      Effect.updateContext(
        Effect.suspend(() => work(open)),
        open.enter<R>
      ),
    (open, exit) => Effect.sync(() => open.end(Exit.isFailure(exit) ? exit.cause : undefined))
  )

/** The span lasts until the stream has ended, or its reader has left. */
export const spanStream = <A, E, R>(
  about: SpanOptions,
  work: (open: OpenSpan) => Stream.Stream<A, E, R>
): Stream.Stream<A, E, R> =>
  Stream.fromChannel(
    Channel.fromTransform<NonEmptyReadonlyArray<A>, E, void, unknown, unknown, unknown, E, R, R>(
      Effect.fnUntraced(function* (upstream, scope) {
        // A reader's own failure is not this stream's.
        const left = (open: OpenSpan, exit: Exit.Exit<unknown, unknown>) =>
          Effect.sync(() =>
            open.end(Exit.isFailure(exit) && !Pull.isDoneCause(exit.cause) ? Cause.interrupt() : undefined)
          )
        const open = yield* Scope.provide(Effect.acquireRelease(start(about), left), scope)
        const within = <B, E2>(step: Effect.Effect<B, E2, R>) =>
          Effect.onError(Effect.updateContext(step, open.enter<R>), (cause) =>
            Effect.sync(() => open.end(Pull.isDoneCause(cause) ? undefined : cause))
          )
        const opening = Effect.suspend(() => Channel.toTransform(Stream.toChannel(work(open)))(upstream, scope))
        return within(yield* within(opening))
      })
    )
  )

/** The attributes that name a plugin's contribution. */
export const ownerAttributes = (owner?: Owner) => ({
  "capstan.plugin": owner?.plugin,
  "capstan.contribution": owner?.name
})

/** Puts a span around a link, when there is a tracer. */
export const traced = (stage: AnyStage, link: Link, name: string, owner?: Owner): Link => {
  const about = { name, attributes: { "capstan.stage": stage.stageName, ...ownerAttributes(owner) }, isInner: true }
  return {
    ...link,
    run(input, next, stop, services) {
      const start = () => link.run(input, next, stop, services)
      if (!hasTracer(services)) return start()
      return stage["~stage"].isStream
        ? spanStream(about, () => asStream(start()))
        : spanEffect(about, () => asEffect(start()))
    }
  }
}
