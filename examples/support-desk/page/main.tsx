import { createRoot } from "react-dom/client"
import { user } from "./api.ts"
import { Chat, loadChat } from "./Chat.tsx"
import { Queue } from "./Queue.tsx"

const staff = ["sam", "gil"]

createRoot(document.getElementById("root")!).render(
  <>
    <header>
      <h1>Support desk</h1>
      <nav aria-label="Sign in as">
        {["ada", "alan", "sam", "grace", "gil"].map((name) => (
          <a key={name} href={`?as=${name}`} aria-current={name === user || undefined}>
            {staff.includes(name) ? `${name} (staff)` : name}
          </a>
        ))}
      </nav>
    </header>
    {staff.includes(user) && <Queue />}
    <Chat saved={await loadChat()} />
  </>
)
