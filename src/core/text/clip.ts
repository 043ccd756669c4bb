const graphemes = () => new Intl.Segmenter("en", { granularity: "grapheme" })

/** Shortens `text` to at most `length` UTF-16 units, without splitting a character. */
export const clip = (text: string, length: number): string => {
  if (text.length <= length) return text
  // Two more code units show whether the cut falls inside a character.
  const cut =
    graphemes()
      .segment(text.slice(0, length + 2))
      .containing(length)?.index ?? 0
  // One character can be made of any number of marks, and a caller that pages must get on.
  return cut > 0 ? text.slice(0, cut) : text.slice(0, length).replace(/[\uD800-\uDBFF]$/, "")
}
