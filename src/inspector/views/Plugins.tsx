/** Each stage with its middleware in order, and which agent activates what. */
import { useState } from "preact/hooks"
import type { Host } from "../../builtin/http/Inspection.ts"
import { dotted } from "../data/figures.ts"
import { Page } from "../parts/Page.tsx"
import { Badge } from "../parts/Text.tsx"

const rankOf = (priority: number) =>
  priority === Number.MAX_SAFE_INTEGER ? "always last" : priority !== 0 && `priority ${priority}`

const Stage = ({ stage, steps }: Host["agents"][number]["stages"][number]) => (
  <tr>
    <th scope="row">{stage}</th>
    <td>
      <ol class="steps">
        {steps.map((step) =>
          "own" in step ? (
            <li class="own">{step.own}</li>
          ) : (
            <li data-surface={step.surface}>
              <b>{`${step.plugin}/${step.name}`}</b>
              <small>{dotted(step.surface, rankOf(step.priority))}</small>
            </li>
          )
        )}
      </ol>
    </td>
  </tr>
)

/** A guard, an observer and a host's contribution are in force for an agent that does not activate their plugin. */
const Plugin = ({ agents, plugin }: { agents: Host["agents"]; plugin: Host["plugins"][number] }) => (
  <tr>
    <th scope="row">
      {plugin.name} {plugin.builtIn && <small>built-in</small>}
    </th>
    <td>
      {[...Map.groupBy(plugin.contributions, ({ surface }) => surface)].map(([surface, all]) => (
        <span class="contributions">
          <small>{surface}</small> {all.map(({ name }) => name).join(", ")}
        </span>
      ))}
    </td>
    {agents.map(({ activates, name }) => (
      <td>
        {activates.includes(plugin.name) ? (
          <Badge tone="ok">activates</Badge>
        ) : plugin.contributions.some((each) => each.agents.includes(name)) ? (
          <Badge>
            {plugin.contributions.every((each) => each.agents.includes(name)) ? "in force" : "partly in force"}
          </Badge>
        ) : (
          <small>off</small>
        )}
      </td>
    ))}
  </tr>
)

export const Plugins = ({ host: { agents, plugins } }: { host: Host }) => {
  const [chosen, choose] = useState<string>()
  const agent = agents.find(({ name }) => name === chosen) ?? agents[0]
  return (
    <Page title="Plugins" about="As this server has loaded them">
      <section>
        <header>
          <h2>Stages, each in the order that it runs</h2>
          <span class="tabs" role="group" aria-label="Agent">
            {agents.map((each) => (
              <button type="button" aria-pressed={each === agent} onClick={() => choose(each.name)}>
                {each.name}
              </button>
            ))}
          </span>
        </header>
        <table aria-label="Stages">
          <tbody>{agent?.stages.map(Stage)}</tbody>
        </table>
      </section>
      <section>
        <header>
          <h2>Which agent activates what</h2>
        </header>
        <table aria-label="Activation">
          <thead>
            <tr>
              {["Plugin", "Contributes", ...agents.map(({ name }) => name)].map((name) => (
                <th scope="col">{name}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {plugins.map((plugin) => (
              <Plugin plugin={plugin} agents={agents} />
            ))}
          </tbody>
        </table>
      </section>
    </Page>
  )
}
