import { z } from "zod"

/** The tool's parameters, for the peers that take Zod. */
export const Operands = z.object({ a: z.number(), b: z.number() })
